import type { FastifyInstance, FastifyRequest, RouteHandlerMethod } from 'fastify'
import type { Era } from '../../types/classify.js'
import { InvalidOption } from '../options/errors.js'
import { endWithError } from '../response/sink.js'
import { ResponseWriter } from '../response/writer.js'
import { Activity } from '../session/activity.js'
import { type LocalCaller, LocalRequest } from '../session/caller.js'
import type { ClusterMember, JoinableCluster } from '../session/cluster.js'
import type { Engine, LegSettings } from '../session/engine.js'
import { Notifier } from '../session/notifier.js'
import { Sessions } from '../session/sessions.js'
import { ListenStreams } from './listen.js'
import { asksForStandingStream, checkMessages } from './messages.js'
import { OpenResponses } from './open-responses.js'
import type { LayerOptions } from './options.js'
import { onShutdown, resolveGrace } from './shutdown.js'
import { serveWithSession } from './with-session.js'
import { serveWithoutSession } from './without-session.js'

/** A caller whose response this instance writes. */
export interface HttpCaller extends LocalCaller {
  readonly sent: LocalRequest
  readonly sink: ResponseWriter
}

/** Serves a request up to the end of its response. It returns no promise if it needs none. */
export type Serve = (caller: HttpCaller) => Promise<void> | undefined

/** One server on one endpoint: its routes, and all that it holds for them. */
export class Mount {
  readonly notifier = new Notifier()
  /** The calls that a shutdown waits for. */
  readonly #calls = new Activity()
  readonly #responses: OpenResponses
  readonly #listenStreams = new ListenStreams(this.notifier)
  readonly #cluster: ClusterMember | undefined
  #sessions: Sessions | undefined

  constructor (
    leg: FastifyInstance, private readonly engine: Engine, private readonly options: LayerOptions
  ) {
    const { keepAlive = 15_000, shutdownGrace, cluster } = options
    this.#responses = new OpenResponses(keepAlive, this.#calls)
    const grace = resolveGrace(leg, shutdownGrace)
    onShutdown(leg, () => this.#close(grace))
    engine.attach?.(leg)

    const member = this.#cluster = (cluster as JoinableCluster | undefined)
      ?.join(leg.prefix, leg.log, (event) => this.notifier.receive(event))
    if (member === undefined) return
    this.notifier.forward = (event) => member.publish(event)
    leg.addHook('onReady', async () => member.start())
  }

  route (context: FastifyInstance, era: Era, revisions: readonly string[]): void {
    const { engine, notifier } = this
    const { sessions: options, authInfo, exposeErrors = false } = this.options
    const leg = { era, revisions, exposeErrors, log: context.log }
    if (era === 'modern' || options === false) {
      context.post('/', this.#handler(leg, serveWithoutSession(engine, leg, this.#listenStreams)))
      return
    }
    // No field of AuthInfo names a user: one client id serves many, and tokens rotate.
    if (authInfo !== undefined && options.owner === undefined) {
      throw new InvalidOption('with "authInfo", set "sessions.owner" to a function that returns ' +
        'the user\'s id, or set "sessions" to false.')
    }
    const shared = { engine, leg, notifier, activity: this.#calls }
    this.#sessions = new Sessions(shared, options, this.#cluster)
    const handler = this.#handler(leg, serveWithSession(this.#sessions, options))
    context.post('/', handler).get('/', handler).delete('/', handler)
  }

  #handler (leg: LegSettings, serve: Serve): RouteHandlerMethod {
    const { authInfo } = this.options
    const serveWithAuthInfo: Serve = async (caller) => {
      caller.sent.authInfo = await authInfo?.(caller.request)
      await serve(caller)
    }
    const start = authInfo === undefined ? serve : serveWithAuthInfo

    return (request: FastifyRequest, reply) => {
      if (!this.#responses.admits(reply)) return
      const { log } = request
      const sink = new ResponseWriter(reply)
      sink.isStanding = asksForStandingStream(request, leg)
      try {
        if (request.method === 'POST') checkMessages(request, leg, this.engine)
        const work = start({ sent: new LocalRequest(request), sink, log, request })
        work?.catch((error: unknown) => endWithError(sink, log, error))
      } catch (error) {
        endWithError(sink, log, error)
      }
      this.#responses.add(sink)
    }
  }

  /** docs/streams.md describes these steps for users. */
  async #close (grace: number): Promise<void> {
    this.#responses.stopAdmitting()
    this.#sessions?.beginClosing(grace)
    await this.#calls.whenIdle(grace)
    this.#responses.interruptCalls()
    this.#sessions?.evictCalling()
    this.notifier.flush()
    await this.#cluster?.leave()
    this.#sessions?.close()
    this.#listenStreams.close()
    await this.#responses.close()
  }
}
