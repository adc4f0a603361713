import type { McpAuth } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import type { JsonObject } from '../protocol/json.js'

/** Many issuers set `nbf` to their own present, and their clock may be a little ahead of ours. */
const CLOCK_SKEW_SECONDS = 30

/** `problem` is sent and logged, so it must never quote the token. */
export function invalidToken (problem: string): Refused {
  return new Refused(refusal('invalid-token', `The access token ${problem}.`))
}

/** Not a 401, on which a client would drop a token that may be good and ask its user to sign in. */
export function issuerUnavailable (): Refused {
  const problem = 'The access token cannot be checked, because its issuer is unavailable.'
  return new Refused(refusal('issuer-unavailable', problem))
}

export function hasExpired (expiresAt: number): boolean {
  return expiresAt * 1000 <= Date.now()
}

/**
 * Checks what holds for a token on every request, and names its caller.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#token-handling
 */
export function authFromClaims (token: string, claims: JsonObject): McpAuth {
  const { sub, exp, nbf = 0, cnf } = claims
  if (!isTime(exp)) throw invalidToken('has no expiry ("exp")')
  if (hasExpired(exp)) throw invalidToken('has expired')
  if (!isTime(nbf) || nbf > Date.now() / 1000 + CLOCK_SKEW_SECONDS) {
    throw invalidToken('is not valid yet')
  }
  // Sessions belong to the subject, so all callers without one would share theirs.
  if (!isName(sub)) throw invalidToken('has no subject ("sub")')
  // Its issuer counts on a stolen copy being useless, and we check no proof of possession.
  // https://www.rfc-editor.org/rfc/rfc7800#section-3.1
  // https://www.rfc-editor.org/rfc/rfc9449#section-7.2
  if (Object.keys(cnf ?? {}).length > 0 || /^dpop$/i.test(String(claims.token_type))) {
    throw invalidToken('is bound to a DPoP key, a certificate or another proof ("cnf")')
  }

  const caller = {
    subject: sub,
    clientId: [claims.client_id, claims.azp, claims.cid].find(isName),
    scopes: Object.freeze(scopesIn(claims.scope ?? claims.scp)),
    expiresAt: exp,
    claims
  }
  // An app that logs `request.mcpAuth` must not write the token by accident.
  const auth = Object.defineProperty({ ...caller, token }, 'toJSON', { value: () => caller })
  return Object.freeze(auth)
}

function scopesIn (claim: unknown): string[] {
  const names: unknown = typeof claim === 'string' ? claim.split(' ') : claim
  return Array.isArray(names) ? names.filter(isName) : []
}

function isName (value: unknown): value is string {
  return typeof value === 'string' && value !== ''
}

function isTime (value: unknown): value is number {
  return Number.isFinite(value)
}
