import type { McpRequestContext, McpServer, Server } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { SdkFactory } from '../../types/sdk.js'
import { catchToolErrors } from './shield.js'

/** A factory's product, and the low-level server that is it or is inside it. */
export interface Built {
  product: McpServer | Server
  server: Server
}

const used = new WeakSet<Server>()

export async function build (factory: SdkFactory, context: McpRequestContext, request: FastifyRequest): Promise<Built> {
  const product = await factory({ ...context, request })
  const server = 'server' in product ? product.server : product
  if (used.has(server)) throw new Error('The factory must return a new server each time. A reused one shows one caller\'s data to the next.')
  used.add(server)
  if ('server' in product) catchToolErrors(product, request.log)
  // `notify.resourceUpdated` reaches only the clients of a server that says that it takes subscriptions.
  const { resources } = server.getCapabilities()
  if (resources !== undefined && resources.subscribe === undefined) server.registerCapabilities({ resources: { subscribe: true } })
  return { product, server }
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
