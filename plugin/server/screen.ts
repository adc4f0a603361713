import type { FastifyRequest } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { stateOf } from '../endpoint/request-state.js'
import { messagesOf } from '../protocol/messages.js'
import type { Engine, LegSettings } from '../sessions/engine.js'
import type { HttpCaller, Serve } from './handler.js'

/** Serves a request only if its token has the scopes that the engine wants for all its calls. */
export function screened (engine: Engine, { era }: LegSettings, serve: Serve): Serve {
  return (caller) => {
    // A running server can gain its first entry with scopes, so this is read each time.
    const { screen } = engine
    if (screen === undefined) return serve(caller)
    const { request, sent, sink, watcher } = caller
    const refusals = watcher?.refusals
    const all = messagesOf(sent.body)
    const pending = screen(refusals ? all.filter((it) => !refusals.has(it)) : all, { request, era })
    if (pending === undefined) return serve(caller)
    return pending.then((scopes) => {
      // A client may leave, or a shutdown may answer it, while the engine is deciding.
      if (sink.isOpen) return scopes === undefined ? serve(caller) : challenge(caller, scopes)
    })
  }
}

export function insufficientScope (scopes: readonly string[], request: FastifyRequest): Refusal {
  const hint = request.mcpAuth === null ? ' This endpoint has no "auth" option to grant them.' : ''
  const message = `This request needs the scopes: ${scopes.join(', ')}.${hint}`
  return refusal('insufficient-scope', message)
}

/** https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#runtime-insufficient-scope-errors */
function challenge ({ request, sink }: HttpCaller, scopes: readonly string[]): undefined {
  const resource = stateOf(request).protectedResource
  if (resource !== null) sink.reply.header('www-authenticate', resource.challenge(scopes))
  sink.put({ type: 'refusal', refusal: insufficientScope(scopes, request) })
}
