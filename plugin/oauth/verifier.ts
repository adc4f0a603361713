import type { FastifyRequest } from 'fastify'
import type { McpAuth } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'

/** Finds out who a token stands for. Whether it is meant for this request is checked later. */
export interface Verifier {
  /** The result for a token that has passed before and has not expired, if it was kept. */
  recall (token: string): McpAuth | undefined
  /** Rejects with one of the two errors below. */
  verify (token: string, request: FastifyRequest): Promise<McpAuth>
}

/** `problem` is sent and logged, so it must never quote the token. */
export function invalidToken (problem: string): Refused {
  return new Refused(refusal('invalid-token', `The access token ${problem}.`))
}

/** Not a 401, on which a client would drop a token that may be good and ask its user to sign in. */
export function issuerUnavailable (): Refused {
  const problem = 'The access token cannot be checked, because its issuer is unavailable.'
  return new Refused(refusal('issuer-unavailable', problem))
}
