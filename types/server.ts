import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { Era } from './classify.js'
import type { Legs } from './endpoint.js'
import type { Limits } from './limits.js'
import type { TaskOptions } from './tasks.js'

export interface SessionOptions {
  /**
   * Names the caller. Only that caller can use the session. Required when `authInfo` is set.
   * Default: the subject of the endpoint's OAuth token.
   *
   * @example
   * owner: (request) => request.user.sub
   */
  owner?: (request: FastifyRequest) => string | Promise<string>
  /** Milliseconds with no client connected, after which a session ends. Default: 30 minutes. */
  idleTimeout?: number
  /** Sessions on one instance. Beyond it, the longest idle one gives way. Default: 10,000. */
  max?: number
  /** Sessions of one owner on one instance. Default: a tenth of `max`. */
  maxPerOwner?: number
}

/** What `redisCluster` returns. Its inside is private. */
export interface Cluster {
  readonly [Symbol.toStringTag]: 'McpCluster'
}

/** The options of every kind of server. */
export interface ServerOptions {
  /** Milliseconds that `app.close()` gives calls in flight and tasks. Default: 5,000. */
  shutdownGrace?: number
  /**
   * The longest silence on an open response, in milliseconds. A call that is silent this long
   * becomes an event stream, if its `Accept` header names one. Default: 15,000.
   */
  keepAlive?: number
  /**
   * Sends the message of a thrown error to the client. Otherwise it is only logged, unless the
   * error has `expose: true`. Default: `false`.
   */
  exposeErrors?: boolean
  /** Names the caller's tenant, whose sessions and notifications are apart from all others. */
  tenant?: (request: FastifyRequest) => string | Promise<string>
  /** The limits of tasks, for a server that makes any. */
  tasks?: TaskOptions
  /** Limits on what the server holds. Those on bytes hold for the whole process. */
  limits?: Partial<Limits>
}

/** Narrows an operation to one tenant. Leave it out to reach all. */
export interface Audience { tenant: string }

/** On a server with tenants, a resource's update goes to one of them, or outright to all. */
export type ResourceAudience = Audience | { allTenants: true }

/** Reaches modern listen streams and handshake sessions, on every instance of a cluster. */
export interface Notify {
  toolsChanged (audience?: Audience): void
  promptsChanged (audience?: Audience): void
  resourcesChanged (audience?: Audience): void
  resourceUpdated (uri: string, audience?: ResourceAudience): void
}

/** As the client describes itself. It can say anything. */
export interface ClientInfo { name: string, version: string, [field: string]: unknown }

/** One JSON-RPC request, as hooks and middleware see it. */
export interface CallInfo {
  readonly request: FastifyRequest
  readonly log: FastifyBaseLogger
  readonly era: Era
  readonly revision: string
  readonly method: string
  /** The name of the tool or prompt, or the URI of the resource. It may be an unknown one. */
  readonly name: string | undefined
  readonly params: Record<string, unknown>
  /** On a typed server, the `config` of the tool, prompt or resource, even of a hidden one. */
  readonly config?: Readonly<Record<string, unknown>> | undefined
  readonly client: ClientInfo | undefined
  /** As the client sent it. In `preCall` the session has not been checked yet. */
  readonly sessionId: string | undefined
  readonly tenant: string | undefined
}

export type CallOutcome = 'ok' | 'tool-error' | 'error' | 'input-required' | 'cancelled' | 'refused'

export interface EndedCall extends CallInfo {
  /** In milliseconds. */
  readonly elapsedTime: number
  readonly outcome: CallOutcome
  /** What was really thrown, whatever the client was told. */
  readonly error: unknown
}

/** The result of a request, as the protocol has it. */
export type CallResult = Record<string, unknown>

/**
 * Stands around every JSON-RPC request. `next()` runs the rest, and `next(params)` does so with
 * other params. It rejects with the call's error, and also if the call goes on later, as after a
 * question to a modern client. The middleware then runs again.
 */
export type Middleware = (
  call: CallInfo, next: (params?: Record<string, unknown>) => Promise<CallResult>
) => CallResult | Promise<CallResult>

export interface SessionInfo {
  readonly id: string
  readonly owner: string | undefined
  readonly tenant: string | undefined
  readonly client: ClientInfo | undefined
}

export type SessionEndReason = 'deleted' | 'idle' | 'displaced' | 'revoked' | 'closed' | 'shutdown'

export interface ServerHooks {
  /** Before every JSON-RPC request, on the instance that received it. A throw refuses the call. */
  preCall: (call: CallInfo) => unknown
  /** Once for every such request, on the same instance, whatever became of it. */
  onCallEnd: (call: EndedCall) => unknown
  onSessionStart: (session: SessionInfo) => unknown
  onSessionEnd: (session: SessionInfo & { readonly reason: SessionEndReason }) => unknown
}

export interface ServerStats {
  /** False until the app is ready, while it closes, and while its cluster cannot be used. */
  ready: boolean
  sessions: number
  /** Open GET and listen streams. */
  streams: number
  /** Calls whose handlers are running. */
  calls: number
}

export interface Server {
  readonly legs: Legs
  readonly notify: Notify
  /**
   * @example
   * server.addHook('onCallEnd', ({ log, name, outcome }) => log.info({ name, outcome }, 'call'))
   */
  addHook<Name extends keyof ServerHooks> (name: Name, hook: ServerHooks[Name]): this
  /**
   * Adds a middleware. The first one is the outermost.
   *
   * @example
   * server.use(async (call, next) => call.name === 'search' ? redact(await next()) : next())
   */
  use (middleware: Middleware): this
  /** Of this instance. */
  stats (): ServerStats
  /** The limits in force, with their defaults filled in. */
  limits (): Limits
  /** Ends an owner's sessions and standing streams, on every instance. */
  endSessions (owner: string, audience?: Audience): Promise<void>
}
