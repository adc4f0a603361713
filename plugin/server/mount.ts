import type { FastifyBaseLogger, FastifyInstance } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { ServerStats, SessionInfo } from '../../types/server.js'
import { InvalidOption } from '../options/errors.js'
import { limitsOf } from '../limits/limits.js'
import { Activity } from '../sessions/activity.js'
import { type Caller, type LocalCaller, SESSION_HEADER } from '../sessions/caller.js'
import type {
  ClusterMember, JoinableCluster, OwnerFilter, SessionAccess
} from '../sessions/cluster.js'
import type { Engine, LegSettings } from '../sessions/engine.js'
import { Notifier } from '../sessions/notifier.js'
import { Residents } from '../sessions/residents.js'
import type { Session } from '../sessions/session.js'
import { type SessionListener, Sessions } from '../sessions/sessions.js'
import type { Ledger } from '../tasks/ledger.js'
import type { TaskCluster } from '../tasks/store.js'
import { Tasks, tasksByLeg } from '../tasks/tasks.js'
import { createHandler, type Serve } from './handler.js'
import { type Hooks, runObservers } from './hooks.js'
import { modernAccessOf } from './identity.js'
import { ListenStreams } from './listen.js'
import { ModernServers } from './modern-servers.js'
import { OpenResponses } from './open-responses.js'
import type { LayerOptions } from './options.js'
import { afterOtherReads } from './read-first.js'
import { ServerName } from './server-name.js'
import { onShutdown, resolveGrace } from './shutdown.js'
import { asClient } from './watched-call.js'
import { serveWithSession } from './with-session.js'
import { serveWithoutSession } from './without-session.js'

/** One server on one endpoint: its routes, and all that it holds for them. */
export class Mount {
  readonly notifier = new Notifier()
  /** The calls and tasks that a shutdown waits for. */
  readonly #calls = new Activity()
  readonly #responses: OpenResponses
  readonly #listenStreams = new ListenStreams(
    this.notifier, () => this.#ledger(), () => limitsOf(this.options.limits).listenStreams)

  readonly #cluster: ClusterMember | undefined
  readonly #name = new ServerName<LocalCaller>((caller) => this.engine.nameFor(caller))
  readonly #running = { calls: 0 }
  readonly #log: FastifyBaseLogger
  #sessions: Sessions | undefined
  #tasks: Tasks | undefined
  /** These two are set for the modern leg of an engine that keeps state in its servers. */
  #residents!: Residents
  #modernServers: ModernServers | undefined
  #isServing = false

  constructor (
    leg: FastifyInstance,
    private readonly engine: Engine,
    private readonly options: LayerOptions,
    private readonly hooks: Hooks
  ) {
    const { keepAlive = 15_000, shutdownGrace } = options
    this.#log = leg.log
    this.#responses = new OpenResponses(keepAlive, this.#calls)
    const grace = resolveGrace(leg, shutdownGrace)
    onShutdown(leg, () => this.#close(grace))
    engine.attach?.(leg)

    const member = this.#cluster = this.#join(leg.prefix)
    this.notifier.forward = (event) => member?.publish(event)
    leg.addHook('onReady', async () => {
      if (member !== undefined) await this.#name.learnAtBoot()
      await member?.start()
      this.#isServing = true
    })
  }

  get tasks (): Tasks {
    return (this.#tasks ??= new Tasks({
      cluster: this.#cluster as TaskCluster | undefined,
      log: this.#log,
      options: this.options.tasks,
      activity: this.#calls
    }))
  }

  route (context: FastifyInstance, era: Era, revisions: readonly string[]): void {
    const { engine, options, hooks } = this
    const leg: LegSettings = {
      era,
      revisions,
      exposeErrors: options.exposeErrors === true,
      log: context.log,
      running: this.#running,
      hooks,
      accessOf: (caller) => this.#accessOf(caller),
      hold: async (call, caller) => this.#residents.hold(call, await leg.accessOf(caller))
    }
    tasksByLeg.set(leg, this)
    const sessions = era === 'handshake' ? this.#createSessions(leg) : undefined
    const serve = sessions
      ? this.#afterLearningName(serveWithSession(sessions))
      : this.#serveWithoutSession(leg, context)
    const parts = { engine, options, hooks, sessions, responses: this.#responses }
    const handler = createHandler(leg, parts, serve)
    context.post('/', { preHandler: afterOtherReads }, handler)
    if (sessions !== undefined) context.get('/', handler).delete('/', handler)
  }

  stats (): ServerStats {
    return {
      ready: this.#isServing && this.#cluster?.isUp !== false,
      sessions: this.#sessions?.size ?? 0,
      streams: this.#responses.standingCount(),
      calls: this.#running.calls
    }
  }

  async endSessions (whose: OwnerFilter): Promise<void> {
    this.#endSessionsHere(whose)
    await this.#cluster?.endSessions(whose)
  }

  #join (name: string): ClusterMember | undefined {
    return (this.options.cluster as JoinableCluster | undefined)?.join(name, this.#log, {
      serverName: this.#name,
      onEvent: (event) => this.notifier.receive(event),
      onEndSessions: (whose) => this.#endSessionsHere(whose)
    })
  }

  #afterLearningName (serve: Serve): Serve {
    if (this.#cluster === undefined) return serve
    return (caller) => {
      const id = String(caller.request.headers[SESSION_HEADER] ?? '').slice(0, 36)
      return this.#name.learnFrom(caller, id)?.then(() => serve(caller)) ?? serve(caller)
    }
  }

  #accessOf (caller: Caller): SessionAccess | Promise<SessionAccess> {
    const access = modernAccessOf(caller, this.options)
    if (this.#cluster === undefined || this.#name.isFixed || !caller.request) return access
    return Promise.resolve(access).then(async (named) => {
      await this.#name.learnFrom(caller as LocalCaller, named.owner && JSON.stringify(named))
      return named
    })
  }

  #ledger (): Ledger | undefined {
    return this.engine.hasTasks === true ? this.tasks.ledger : undefined
  }

  #serveWithoutSession (leg: LegSettings, { prefix }: FastifyInstance): Serve {
    const { engine, options } = this
    const serve = serveWithoutSession(engine, leg, this.#listenStreams)
    if (leg.era === 'handshake' || engine.isStateless) {
      return (caller) => serve(engine.open(leg, caller), caller)
    }
    // A name of its own keeps these records and relays from sessions.
    const join = (): ClusterMember | undefined => this.#join(`${prefix}#modern`)
    const parts = { leg, options: options.sessions || {}, activity: this.#calls, join, serve }
    this.#residents = new Residents(parts)
    this.#modernServers = new ModernServers(engine, leg, this.#residents, serve)
    return this.#modernServers.serve
  }

  #endSessionsHere (whose: OwnerFilter): void {
    this.#residents?.endAllOf(whose)
    this.#sessions?.endAllOf(whose)
    this.#responses.endStreamsOf(whose)
  }

  #createSessions (leg: LegSettings): Sessions | undefined {
    const { engine, notifier, hooks: { lists } } = this
    const { sessions: options, authInfo } = this.options
    if (options === false) return undefined
    // No field of AuthInfo names a user: one client id serves many, and tokens rotate.
    if (authInfo !== undefined && options.owner === undefined) {
      throw new InvalidOption('with "authInfo", set "sessions.owner" to a function that returns ' +
        'the user\'s id, or set "sessions" to false.')
    }
    const describe = ({ id, owner, tenant, client }: Session): SessionInfo =>
      ({ id, owner: owner || undefined, tenant, client: asClient(client) })
    const listener: SessionListener = {
      started: (session) => runObservers(lists.onSessionStart, describe(session), leg.log),
      ended: (session, reason) => {
        runObservers(lists.onSessionEnd, { ...describe(session), reason }, leg.log)
      }
    }
    const shared = { engine, leg, notifier, activity: this.#calls }
    return (this.#sessions = new Sessions(shared, options, this.#cluster, listener))
  }

  /** docs/streams.md describes these steps for users. */
  async #close (grace: number): Promise<void> {
    this.#isServing = false
    this.#responses.stopAdmitting()
    this.#sessions?.beginClosing(grace)
    this.#residents?.beginClosing()
    await this.#calls.whenIdle(grace)
    this.#responses.interruptCalls()
    this.#sessions?.evictAwaited()
    this.notifier.flush()
    if (this.#tasks !== undefined) await this.#tasks.close()
    await Promise.all([this.#cluster?.leave(), this.#modernServers?.close()])
    this.#sessions?.close()
    this.#listenStreams.close()
    await this.#responses.close()
  }
}
