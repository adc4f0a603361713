import type { FastifyRequest, preHandlerHookHandler } from 'fastify'
import type { Era, Refusal } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import { judge, MODERN_BATCH } from '../classify/rules.js'
import type { MessageSummary } from '../classify/summary.js'
import { handshakeGate, modernGate } from './gates.js'
import { refuse } from './refuse.js'
import { stateOf } from './request-state.js'
import { checkValidation } from './validation.js'

export const NO_ROUTE = 'The leg for this request\'s era has no route that matches it. Check the leg\'s methods and constraints.'

/** The `preHandler` of a context: classifies, decorates, and lets only the context's own era through. */
export function classifyRequest (context: Era, versions: Versions): preHandlerHookHandler {
  return (request, reply, done) => {
    const refused = check(request, context, versions)
    if (refused === null) done()
    else refuse(reply, refused)
  }
}

function check (request: FastifyRequest, context: Era, versions: Versions): Refusal | null {
  const state = stateOf(request)
  const { sent, mcpVersion: headerVersion } = state
  if (request.method !== 'POST') {
    state.mcpEra = 'handshake'
    return checkValidation(request, undefined)
  }
  if (!sent) throw new Error('A leg replaced the endpoint\'s JSON parser, so its requests cannot be classified.')
  const single = Array.isArray(sent) ? undefined : sent
  const verdict = judge(sent, headerVersion, versions.modern)
  if (typeof single?.claim === 'string' && single.claim !== '') state.mcpVersion = single.claim
  state.mcpEra = verdict.era
  if (verdict.era === null) return verdict.rejection

  // Such as `[1]`: no object in it makes it modern, though its header chose this context.
  if (context === 'modern' && single === undefined) return refusal('batch-not-allowed', MODERN_BATCH)
  const refused = verdict.era === 'modern'
    ? modernGate(request, sent as MessageSummary, verdict.version as string, headerVersion, versions)
    : handshakeGate(state, sent, versions)
  if (refused !== null) return refused
  if (verdict.era !== context) return refusal('no-route', NO_ROUTE, single?.id)
  return checkValidation(request, single?.id)
}
