import type { FastifyRequest, preHandlerHookHandler } from 'fastify'
import type { Era, Refusal } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import { applyEraRules, NO_MODERN_BATCHES } from '../classify/rules.js'
import type { MessageSummary } from '../classify/summary.js'
import { handshakeGate, modernGate } from './gates.js'
import { refuse } from './refuse.js'
import { stateOf } from './request-state.js'
import { checkValidation } from './validation.js'

export const NO_ROUTE = 'The leg for this request\'s era has no route that matches it. ' +
  'Check the leg\'s methods and constraints.'

const PARSER_REPLACED =
  'A leg replaced the endpoint\'s JSON parser, so its requests cannot be classified.'

/**
 * The `preHandler` of an era's context. It classifies the request, sets `mcpEra` and `mcpVersion`,
 * and lets the request reach the leg only if it is a valid one of `contextEra`.
 */
export function classifyRequest (contextEra: Era, versions: Versions): preHandlerHookHandler {
  return (request, reply, done) => {
    const refused = classifyAndCheck(request, contextEra, versions)
    if (refused === null) done()
    else refuse(reply, refused)
  }
}

function classifyAndCheck (
  request: FastifyRequest, contextEra: Era, versions: Versions
): Refusal | null {
  const state = stateOf(request)
  if (request.method !== 'POST') {
    state.mcpEra = 'handshake'
    return checkValidation(request, undefined)
  }

  // `mcpVersion` holds the header until the body's claim replaces it below.
  const { bodySummary: body, mcpVersion: headerVersion } = state
  if (body === null) throw new Error(PARSER_REPLACED)
  const message = Array.isArray(body) ? undefined : body
  const verdict = applyEraRules(body, headerVersion, versions.modern)
  if (typeof message?.claim === 'string' && message.claim !== '') state.mcpVersion = message.claim
  state.mcpEra = verdict.era
  if (verdict.era === null) return verdict.rejection

  // A batch with no object in it, such as `[1]`, passes the era rules even under a modern header.
  if (contextEra === 'modern' && message === undefined) {
    return refusal('batch-not-allowed', NO_MODERN_BATCHES)
  }

  let refused: Refusal | null
  if (verdict.era === 'modern') {
    // The era rules find only a single message modern, and always name its revision.
    const version = verdict.version as string
    refused = modernGate(request.headers, body as MessageSummary, version, headerVersion, versions)
  } else {
    refused = handshakeGate(state, body, versions)
  }
  if (refused !== null) return refused

  // The header chose this context and the body chose the era. They can still differ, as when a hook
  // rewrote the header after routing, and a leg must never get a request of the other era.
  if (verdict.era !== contextEra) return refusal('no-route', NO_ROUTE, message?.id)
  return checkValidation(request, message?.id)
}
