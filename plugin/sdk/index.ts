import type { FastifyRequest } from 'fastify'
import type { SdkFactory, SdkServer, SdkServerOptions } from '../../types/sdk.js'
import { aFunction, checkOptions } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { SERVER_OPTIONS } from '../server/options.js'
import { createServer } from '../server/server.js'
import type { Engine } from '../session/engine.js'
import { build } from './build.js'
import { HandshakeConnection } from './handshake.js'
import { ModernConnection } from './modern.js'
import { callerOf, toWebRequest } from './web-request.js'

const OPTIONS = { authInfo: aFunction, ...SERVER_OPTIONS }

/**
 * Serves a server of the official SDK on both eras.
 *
 * @example
 * const server = sdkServer(() => new McpServer({ name: 'calc', version: '1.0.0' }))
 * await app.register(mcpEra, server.legs)
 */
export function sdkServer (factory: SdkFactory, options: SdkServerOptions = {}): SdkServer {
  if (typeof factory !== 'function') {
    const fix = 'takes a function that returns a new McpServer, not a server.'
    throw new InvalidOption(`sdkServer ${fix}`)
  }
  checkOptions('sdkServer', options, OPTIONS)
  const engine: Engine = {
    // As the SDK's own transport does.
    takesBatchesInAnyRevision: true,
    needsAuthInfo: true,
    isStateless: false,
    methodBeforeListen: 'server/discover',
    async open (leg, caller, session) {
      const requestInfo = toWebRequest(caller)
      const built = await build(factory, leg, caller, requestInfo)
      if (leg.era === 'modern') return new ModernConnection(built, requestInfo)
      return HandshakeConnection.open(built, leg, session)
    }
  }
  return createServer(engine, { ...options, sessions: options.sessions ?? {} })
}

/**
 * The Fastify request that carried a call. In a cluster it is `undefined` when another instance
 * received the request; `context.http.authInfo` and `context.http.req` are there on every instance.
 */
export function fastifyRequest (context: { http?: { req?: Request } }): FastifyRequest | undefined {
  return callerOf(context.http?.req)?.request
}

export type { CallInfo, EndedCall, SessionInfo } from '../../types/server.js'
export type { SdkFactory, SdkServer, SdkServerOptions } from '../../types/sdk.js'
