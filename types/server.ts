import type { FastifyRequest } from 'fastify'
import type { Legs } from './endpoint.js'

export interface SessionOptions {
  /**
   * Names the caller. Only that caller can use the session. Required when `authInfo` is set.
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

/** The options of both kinds of server. */
export interface ServerOptions {
  /** Milliseconds that `app.close()` gives calls in flight. Default: 5,000. */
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
}

/** Reaches modern listen streams and handshake sessions, on every instance of a cluster. */
export interface Notify {
  toolsChanged (): void
  promptsChanged (): void
  resourcesChanged (): void
  resourceUpdated (uri: string): void
}

export interface Server {
  readonly legs: Legs
  readonly notify: Notify
}
