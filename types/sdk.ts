import type { FastifyRequest } from 'fastify'
import type { Cluster, Server, ServerOptions, SessionOptions } from './server.js'
import type { SdkTaskStore } from './tasks.js'

/** The SDK's type of that name. It is repeated here, so that an app needs only the SDK it uses. */
export interface AuthInfo {
  token: string
  clientId: string
  scopes: string[]
  expiresAt?: number
  resource?: URL
  resourceMetadataUrl?: string
  extra?: Record<string, unknown>
}

export interface SdkFactoryContext {
  era: 'legacy' | 'modern'
  authInfo?: AuthInfo
  requestInfo?: Request
  /** For a session, the request that began it, or that rebuilt it on this instance. */
  request: FastifyRequest
}

/** A server of SDK 2.x or 1.x, or of a copy that a package has bundled. */
interface SdkProduct {
  connect (transport: never): unknown
}

/** Returns a new server each time: for a session, and for modern calls as `shared` says. */
export type SdkFactory = (context: SdkFactoryContext) => SdkProduct | Promise<SdkProduct>

export interface SdkServerOptions extends ServerOptions {
  /** Maps a request that the app has already authenticated to the SDK's `AuthInfo`. */
  authInfo?: (request: FastifyRequest) => AuthInfo | undefined | Promise<AuthInfo | undefined>
  /** `false` serves the handshake era with no sessions. */
  sessions?: SessionOptions | false
  cluster?: Cluster
  /**
   * Serves modern calls from one server for all callers, one for each owner, or with `false`, one
   * for each call. Default: `false` for SDK 2.x. For 1.x it is `'owner'` if callers have owners,
   * and otherwise the modern era is not offered.
   */
  shared?: boolean | 'owner'
}

export interface SdkServer extends Server {
  /**
   * The store for the SDK's tasks extension: in memory, or with `cluster`, in Redis.
   *
   * @example
   * const tasks = new TasksExtension(server.tasks)
   */
  readonly tasks: SdkTaskStore
}
