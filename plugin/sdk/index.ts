import type { ServerEvent } from '@modelcontextprotocol/server'
import type { FastifyRequest } from 'fastify'
import type { SdkFactory, SdkServer, SdkServerOptions } from '../../types/sdk.js'
import { perEndpoint } from '../answer/per-endpoint.js'
import { aCount, aDuration, aFunction, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { isObject, objectOrEmpty } from '../protocol/json.js'
import { callerOf } from './exchange.js'
import { Runtime } from './runtime.js'

const OPTIONS: Record<string, Rule> = {
  authInfo: aFunction,
  sessions: [(value) => value === false || isObject(value), 'an object, or false'],
  cluster: [(value) => typeof objectOrEmpty(value).join === 'function', 'what redisCluster(client) returns'],
  shutdownGrace: aDuration
}

const SESSION_OPTIONS: Record<string, Rule> = { owner: aFunction, idleTimeout: aDuration, max: aCount, maxPerOwner: aCount }

/**
 * Serves a server of the official SDK on both eras.
 *
 * @example
 * await app.register(mcpEra, sdkServer(() => new McpServer({ name: 'calc', version: '1.0.0' })).legs)
 */
export function sdkServer (factory: SdkFactory, options: SdkServerOptions = {}): SdkServer {
  if (typeof factory !== 'function') throw new InvalidOption('sdkServer takes a function that returns a new McpServer, not a server.')
  checkOptions('sdkServer', options, OPTIONS)
  const sessions = options.sessions || {}
  checkOptions('"sessions"', sessions, SESSION_OPTIONS)
  if (sessions.maxPerOwner !== undefined && sessions.owner === undefined) throw new InvalidOption('"sessions.maxPerOwner" needs "sessions.owner".')

  const runtimes = new Set<Runtime>()
  const runtimeOf = perEndpoint((leg) => {
    const runtime = new Runtime(leg, factory, options)
    runtimes.add(runtime)
    leg.addHook('onClose', async () => { runtimes.delete(runtime) })
    return runtime
  })
  const publish = (event: ServerEvent): void => {
    for (const runtime of runtimes) runtime.publish(event)
  }
  return {
    legs: {
      modern: async (leg, { versions }) => runtimeOf(leg, versions).routeModern(leg),
      handshake: async (leg, { versions }) => runtimeOf(leg, versions).routeHandshake(leg, versions.handshake)
    },
    notify: {
      toolsChanged: () => publish({ kind: 'tools_list_changed' }),
      promptsChanged: () => publish({ kind: 'prompts_list_changed' }),
      resourcesChanged: () => publish({ kind: 'resources_list_changed' }),
      resourceUpdated: (uri) => publish({ kind: 'resource_updated', uri })
    }
  }
}

/**
 * The Fastify request that carried a call. In a cluster it is `undefined` when another instance received the request;
 * `context.http.authInfo` and `context.http.req` are there on every instance.
 */
export function fastifyRequest (context: { http?: { req?: Request } }): FastifyRequest | undefined {
  return callerOf(context.http?.req)?.request
}

export type { SdkFactory, SdkServer, SdkServerOptions } from '../../types/sdk.js'
