import type { AuthInfo, McpRequestContext } from '@modelcontextprotocol/server'
import type { FastifyRequest } from 'fastify'
import type { Cluster, Server, ServerOptions, SessionOptions } from './server.js'

export interface SdkFactoryContext extends McpRequestContext {
  /** For a session, the request that began it, or that rebuilt it on this instance. */
  request: FastifyRequest
}

/** An `McpServer` or a `Server`, by shape, since `import` and `require` give different classes. */
interface SdkProduct {
  connect (transport: never): Promise<void>
  close (): Promise<void>
}

/** Returns a new server each time: one for each modern request, and one for each session. */
export type SdkFactory = (context: SdkFactoryContext) => SdkProduct | Promise<SdkProduct>

export interface SdkServerOptions extends ServerOptions {
  /** Maps a request that the app has already authenticated to the SDK's `AuthInfo`. */
  authInfo?: (request: FastifyRequest) => AuthInfo | undefined | Promise<AuthInfo | undefined>
  /** `false` serves the handshake era with no sessions. */
  sessions?: SessionOptions | false
  cluster?: Cluster
}

export interface SdkServer extends Server {}
