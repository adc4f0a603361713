// All that needs `@modelcontextprotocol/server` 2.x is in this folder, which is loaded only if the
// app has that package.

import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { Server } from '@modelcontextprotocol/server'
import { refusal } from '../../../classify/refusal.js'
import { NOT_A_MESSAGE } from '../../../endpoint/gates.js'
import { Refused } from '../../../endpoint/refuse.js'
import { objectOrEmpty } from '../../../protocol/json.js'
import { isRequest } from '../../../protocol/messages.js'
import type { BuiltServer } from '../built-server.js'
import { incompleteInitialize } from '../check-message.js'
import { Guard, type GuardSettings } from '../guard.js'
import { ModernConnection } from './modern.js'
import type { Sdk, V2Server } from './server.js'
import { SharedConnection } from './shared.js'

/** Takes a server that the SDK can put into the modern era, and leaves any other. */
export function adopt (
  product: object, inner: object, settings: GuardSettings
): BuiltServer | undefined {
  const sdk = sdkOf(inner)
  if (sdk === undefined) return undefined
  const server = inner as Server
  // `notify.resourceUpdated` reaches only the clients of a server that takes subscriptions.
  const { resources } = server.getCapabilities()
  if (resources !== undefined && resources.subscribe === undefined) {
    server.registerCapabilities({ resources: { subscribe: true } })
  }
  const own = product as V2Server['product']
  const guard = new Guard(own, server, settings, checkStrictly)
  const { onerror } = server
  server.onerror = (error) => {
    guard.onError(error)
    onerror?.(error)
  }
  const built = { product: own, server, sdk, guard }
  return {
    ...built,
    acceptSubscriptions: () => acceptSubscriptions(server),
    openForCall: () => new ModernConnection(built),
    openForMany: (context, onToolsChanged) => SharedConnection.open(built, context, onToolsChanged)
  }
}

/** The SDK is stricter than JSON-RPC, and never answers a message that it cannot parse. */
function checkStrictly (message: unknown): void {
  const { method } = objectOrEmpty(message)
  // A cancellation does not reach the SDK as it is, so a `reason` of `null` does no harm.
  if (method === 'notifications/cancelled' && !isRequest(message)) return
  try {
    imported.parseJSONRPCMessage(message)
  } catch {
    throw new Refused(refusal('invalid-message', `${NOT_A_MESSAGE} It has no other keys.`))
  }
  if (method === 'initialize' && isRequest(message) && !imported.isInitializeRequest(message)) {
    throw incompleteInitialize()
  }
}

let required: Sdk | undefined

/**
 * The SDK has a build for `import` and one for `require`. Each can put only its own servers into
 * the modern era, through private members. A server of any other copy gets it by translation.
 */
function sdkOf (server: object): Sdk | undefined {
  if (!('use' in server)) return undefined
  if (server instanceof imported.Server) return imported
  required ??= createRequire(import.meta.url)('@modelcontextprotocol/server') as Sdk
  return server instanceof required.Server ? required : undefined
}

/** `McpServer` has no handlers for these. A server that brings its own keeps them. */
function acceptSubscriptions (server: Server): void {
  if (server.getCapabilities().resources?.subscribe !== true) return
  for (const method of ['resources/subscribe', 'resources/unsubscribe'] as const) {
    try {
      server.assertCanSetRequestHandler(method)
    } catch {
      continue
    }
    server.setRequestHandler(method, () => ({}))
  }
}
