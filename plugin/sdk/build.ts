import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { McpRequestContext, McpServer, Server } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { SdkFactory } from '../../types/sdk.js'
import { catchToolErrors } from './shield.js'

export type Sdk = typeof imported

/** A factory's product, the low-level server that is it or is inside it, and the SDK that it came from. */
export interface Built {
  product: McpServer | Server
  server: Server
  sdk: Sdk
}

const used = new WeakSet<Server>()

export async function build (factory: SdkFactory, context: McpRequestContext, request: FastifyRequest): Promise<Built> {
  const product = await factory({ ...context, request }) as Built['product']
  const server = 'server' in product ? product.server : product
  const sdk = sdkOf(server)
  if (used.has(server)) throw new Error('The factory must return a new server each time. A reused one shows one caller\'s data to the next.')
  used.add(server)
  if ('server' in product) catchToolErrors(product, request.log)
  // `notify.resourceUpdated` reaches only the clients of a server that says that it takes subscriptions.
  const { resources } = server.getCapabilities()
  if (resources !== undefined && resources.subscribe === undefined) server.registerCapabilities({ resources: { subscribe: true } })
  return { product, server, sdk }
}

/** Logs what the SDK reports out of band. Most of it is a client's doing, such as a late response. */
export function logErrors (server: Server, log: FastifyBaseLogger, then?: (error: Error) => void): void {
  const { onerror } = server
  server.onerror = (error) => {
    log.info({ err: error }, 'MCP SDK reported an error')
    onerror?.(error)
    then?.(error)
  }
}

let required: Sdk | undefined

/** The SDK has one build for `import` and one for `require`, and each one's handler serves only its own servers. */
function sdkOf (server: unknown): Sdk {
  if (server instanceof imported.Server) return imported
  required ??= createRequire(import.meta.url)('@modelcontextprotocol/server') as Sdk
  if (server instanceof required.Server) return required
  throw new Error('The factory must return a server of @modelcontextprotocol/server 2.x, from the copy that this package resolves.')
}
