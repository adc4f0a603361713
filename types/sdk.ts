import type { AuthInfo, McpRequestContext, ServerNotifier } from '@modelcontextprotocol/server'
import type { FastifyRequest } from 'fastify'
import type { Join } from '../plugin/sdk/cluster.js'
import type { Legs } from './endpoint.js'

export interface SdkFactoryContext extends McpRequestContext {
  /** For a session, the request that began it, or that rebuilt it on this instance. */
  request: FastifyRequest
}

/** An `McpServer` or a `Server`. It is described by shape, since `import` and `require` give different classes. */
interface SdkProduct {
  connect (transport: never): Promise<void>
  close (): Promise<void>
}

/** Returns a new server each time: one for each modern request, and one for each session. */
export type SdkFactory = (context: SdkFactoryContext) => SdkProduct | Promise<SdkProduct>

export interface SessionOptions {
  /**
   * Names the caller. Only that caller can use the session. Required when `authInfo` is set.
   *
   * @example
   * owner: (request) => request.user.sub
   */
  owner?: (request: FastifyRequest) => string | Promise<string>
  /** Milliseconds with no request, open stream or running call, after which a session ends. Default: 30 minutes. */
  idleTimeout?: number
  /** Sessions on one instance. Default: 10,000. */
  max?: number
  /** Sessions of one owner on one instance. Default: a tenth of `max`. */
  maxPerOwner?: number
}

/** What `redisCluster` returns. Its inside is private. */
export interface Cluster {
  /** @internal */
  readonly join: Join
  readonly [Symbol.toStringTag]: 'McpCluster'
}

export interface SdkServerOptions {
  /** Maps a request that the app has already authenticated to the SDK's `AuthInfo`. */
  authInfo?: (request: FastifyRequest) => AuthInfo | undefined | Promise<AuthInfo | undefined>
  /** `false` serves the handshake era with no sessions. */
  sessions?: SessionOptions | false
  cluster?: Cluster
  /** Milliseconds that `app.close()` gives calls in flight. Default: 5,000. */
  shutdownGrace?: number
}

export interface SdkServer {
  readonly legs: Legs
  /** Reaches modern listen streams and handshake sessions, on every instance of a cluster. */
  readonly notify: ServerNotifier
}
