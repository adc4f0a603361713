import type { Refusal, RequestId } from '../../types/classify.js'
import { clip, quote } from '../protocol/json.js'
import { HANDSHAKE_REVISIONS } from '../protocol/revisions.js'
import { headerValue } from './header.js'
import { refusal } from './refusal.js'

/** A sentence when a version header and a claim are both there and differ, else `null`. */
export function crossCheckVersion (headerVersion: string | null | undefined, claim: string | null | undefined): string | null {
  if (headerVersion === claim) return null
  const sent = headerValue(headerVersion)
  if (sent === null || typeof claim !== 'string' || sent === claim) return null
  return `The MCP-Protocol-Version header says ${quote(sent)}, but the body claims ${quote(claim)}.`
}

/** The handshake era's guard: `null` when the header is absent or one of `supported`. */
export function checkVersionHeader (
  headerVersion: string | null | undefined, supported: readonly string[] = HANDSHAKE_REVISIONS
): Refusal | null {
  const sent = headerValue(headerVersion)
  const served = Array.isArray(supported) ? supported : HANDSHAKE_REVISIONS
  return sent === null || served.includes(sent) ? null : unsupportedVersion(sent, served)
}

export function unsupportedVersion (requested: string, served: readonly string[], id?: RequestId, hint = ''): Refusal {
  // A client that finds its own revision in the list tries that one again.
  const supported = served.filter((revision) => revision !== requested)
  const message = `Unsupported protocol version ${quote(requested)}.${hint}`
  return refusal('unsupported-version', message, id, { requested: clip(requested), supported })
}
