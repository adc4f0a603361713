import type { FastifyBaseLogger, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify'
import type { SessionOptions } from '../../types/server.js'
import { headerValue } from '../classify/header.js'
import { endWithError } from '../http/sink.js'
import { ResponseWriter } from '../http/writer.js'
import { isRandomId, type LocalCaller, ReceivedRequest, SESSION_HEADER } from '../sessions/caller.js'
import type { Engine, LegSettings } from '../sessions/engine.js'
import type { Sessions } from '../sessions/sessions.js'
import { CallWatch } from './call-watch.js'
import type { Hooks } from './hooks.js'
import { accessOf, authInfoOfToken, nameOf, ownerOf } from './identity.js'
import { asksForStandingStream, checkMessages } from './messages.js'
import type { OpenResponses } from './open-responses.js'
import type { LayerOptions } from './options.js'
import { serveAfterPreCall, withoutRefusedCalls } from './pre-call.js'
import { screened } from './screen.js'

/**
 * A caller whose response this instance writes. It is a class because V8 may decide to make the
 * objects of a literal in its old space. There a dead one would keep its whole request alive until
 * the next full collection.
 */
export class HttpCaller implements LocalCaller {
  readonly sent: ReceivedRequest
  readonly sink: ResponseWriter
  readonly log: FastifyBaseLogger
  watcher: CallWatch | undefined
  tenant: string | undefined
  /** Known on a leg with sessions, and for a standing stream. Empty if callers have no names. */
  owner: string

  constructor (readonly request: FastifyRequest, reply: FastifyReply) {
    this.sent = new ReceivedRequest(request)
    this.sink = new ResponseWriter(reply)
    this.log = request.log
    this.owner = request.mcpAuth?.subject ?? ''
  }
}

/** Serves a request up to the end of its response. It returns no promise if it needs none. */
export type Serve = (caller: HttpCaller) => Promise<void> | undefined

export interface HandlerParts {
  engine: Engine
  options: LayerOptions
  hooks: Hooks
  responses: OpenResponses
  /** Only for a leg with sessions. */
  sessions: Sessions | undefined
}

/** The route handler of a leg. It checks the messages, names the caller, runs hooks and serves. */
export function createHandler (
  leg: LegSettings, parts: HandlerParts, serve: Serve
): RouteHandlerMethod {
  const { engine, options, hooks, responses, sessions } = parts
  const { authInfo, tenant } = options
  const asksUser = authInfo !== undefined || tenant !== undefined ||
    (sessions !== undefined && (options.sessions as SessionOptions).owner !== undefined)

  const screenAndServe = screened(engine, leg, withoutRefusedCalls(leg, serve))

  const runHooksAndServe: Serve = (caller) => {
    const { watcher } = caller
    if (watcher === undefined) return screenAndServe(caller)
    if (sessions !== undefined) {
      const id = headerValue(caller.request.headers[SESSION_HEADER]) ?? ''
      if (isRandomId(id)) watcher.sessionId = id
      watcher.sessionClient = sessions.clientOf(id, accessOf(caller))
    }
    return serveAfterPreCall(watcher, hooks, screenAndServe)
  }

  const identifyAndServe: Serve = async (caller) => {
    const { request, sent, sink } = caller
    if (authInfo !== undefined) sent.authInfo = await authInfo(request)
    if (tenant !== undefined) caller.tenant = await nameOf(request, tenant, 'tenant')
    if (sessions !== undefined) caller.owner = await ownerOf(request, options)
    // Modern callers need no name. One that has it can be reached by `endSessions`.
    else if (sink.isStanding) caller.owner = await orNobody(ownerOf(request, options))
    await runHooksAndServe(caller)
  }

  return (request, reply) => {
    if (!responses.admits(reply)) return
    const caller = new HttpCaller(request, reply)
    const { sent, sink } = caller
    sink.isStanding = asksForStandingStream(request, leg)
    // The response to `initialize` must still be able to carry the session's id.
    if (sessions !== undefined) sink.mayBecomeStream = Boolean(request.headers[SESSION_HEADER])
    try {
      if (request.method === 'POST') checkMessages(request, leg, engine)
      if (engine.needsAuthInfo) sent.authInfo = authInfoOfToken(request)
      if (hooks.watchesCalls && request.method === 'POST' && sink.pending.length > 0) {
        caller.watcher = sink.observer = new CallWatch(caller, leg, hooks, engine)
      }
      const work = (asksUser || sink.isStanding ? identifyAndServe : runHooksAndServe)(caller)
      work?.catch((error: unknown) => fail(caller, error))
    } catch (error) {
      fail(caller, error)
    }
    responses.add(caller)
  }
}

function fail ({ watcher, sink, log }: HttpCaller, error: unknown): void {
  if (watcher !== undefined) watcher.error = error
  endWithError(sink, log, error)
}

function orNobody (owner: string | Promise<string>): Promise<string> {
  return Promise.resolve(owner).catch(() => '')
}
