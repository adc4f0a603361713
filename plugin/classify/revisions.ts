import type { Refusal, RequestId } from '../../types/classify.js'
import { clip, quote } from '../protocol/json.js'
import { HANDSHAKE_REVISIONS } from '../protocol/revisions.js'
import { headerValue } from './header.js'
import { refusal } from './refusal.js'

/**
 * Compares the `MCP-Protocol-Version` header with the claim, the revision that `params._meta`
 * states. Returns an error message when both are there and differ, else `null`.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#protocol-version-header
 */
export function crossCheckVersion (
  headerVersion: string | null | undefined, claim: string | null | undefined
): string | null {
  if (headerVersion === claim) return null
  const sent = headerValue(headerVersion)
  if (sent === null || typeof claim !== 'string' || sent === claim) return null
  return `The MCP-Protocol-Version header says ${quote(sent)}, but the body claims ${quote(claim)}.`
}

/**
 * Checks the `MCP-Protocol-Version` header of a handshake-era request. Returns `null` when it is
 * one of `supported`, or absent, as it is from clients older than 2025-06-18.
 * https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#protocol-version-header
 */
export function checkVersionHeader (
  headerVersion: string | null | undefined, supported: readonly string[] = HANDSHAKE_REVISIONS
): Refusal | null {
  const sent = headerValue(headerVersion)
  const served = Array.isArray(supported) ? supported : HANDSHAKE_REVISIONS
  if (sent === null || served.includes(sent)) return null
  return unsupportedVersion(sent, served)
}

/**
 * The refusal that tells a client which revisions it can retry with. `hint` ends the message.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning#protocol-version-negotiation
 */
export function unsupportedVersion (
  requested: string, served: readonly string[], id?: RequestId, hint = ''
): Refusal {
  // A client that found the refused revision in the list would retry with that same one.
  const supported = served.filter((revision) => revision !== requested)
  const message = `Unsupported protocol version ${quote(requested)}.${hint}`
  return refusal('unsupported-version', message, id, { requested: clip(requested), supported })
}
