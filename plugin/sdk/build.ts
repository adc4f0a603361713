import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { McpServer, Server } from '@modelcontextprotocol/server'
import type { SdkFactory } from '../../types/sdk.js'
import type { LocalCaller } from '../session/caller.js'
import type { LegSettings } from '../session/engine.js'
import { CallGuard } from './guard.js'
import { authInfoOf } from './web-request.js'

export type Sdk = typeof imported

export interface BuiltServer {
  /** What the factory returned. */
  product: McpServer | Server
  /** The low-level server that is the product, or is inside it. */
  server: Server
  /** The build of the SDK that it came from. */
  sdk: Sdk
  guard: CallGuard
}

const used = new WeakSet<Server>()

/** Gets a new server from the factory, and makes it safe to run calls on. */
export async function build (
  factory: SdkFactory, leg: LegSettings, caller: LocalCaller, requestInfo: Request
): Promise<BuiltServer> {
  const { request } = caller
  const era = leg.era === 'modern' ? 'modern' : 'legacy'
  const context = { era, authInfo: authInfoOf(caller), requestInfo, request } as const
  const product = await factory(context) as BuiltServer['product']
  const server = 'server' in product ? product.server : product
  const sdk = sdkOf(server)
  if (used.has(server)) {
    throw new Error('The factory must return a new server each time. A reused one shows one ' +
      'caller\'s data to the next.')
  }
  used.add(server)

  // `notify.resourceUpdated` reaches only the clients of a server that takes subscriptions.
  const { resources } = server.getCapabilities()
  if (resources !== undefined && resources.subscribe === undefined) {
    server.registerCapabilities({ resources: { subscribe: true } })
  }
  const guard = new CallGuard(product, server, { exposeErrors: leg.exposeErrors, log: caller.log })
  return { product, server, sdk, guard }
}

let required: Sdk | undefined

/** The SDK has a build for `import` and one for `require`. Each serves only its own servers. */
function sdkOf (server: unknown): Sdk {
  if (server instanceof imported.Server) return imported
  required ??= createRequire(import.meta.url)('@modelcontextprotocol/server') as Sdk
  if (server instanceof required.Server) return required
  throw new Error('The factory must return a server of @modelcontextprotocol/server 2.x, from ' +
    'the copy that this package resolves.')
}
