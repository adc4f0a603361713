import type { Era } from '../../types/classify.js'
import type { Leg } from '../../types/endpoint.js'
import type { Handler, ServerInfo, TypedServer, TypedServerOptions } from '../../types/typed.js'
import { InFlight } from '../answer/in-flight.js'
import { perEndpoint } from '../answer/per-endpoint.js'
import { aDuration, anObject, aString, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import { serve } from './leg.js'
import { Registry } from './registry.js'
import { Wire } from './wire.js'

const OPTIONS: Record<string, Rule> = {
  instructions: aString,
  capabilities: anObject,
  ttlMs: [(value) => Number.isSafeInteger(value) && Number(value) >= 0, 'whole milliseconds, 0 or more'],
  cacheScope: [(value) => value === 'public' || value === 'private', '"public" or "private"'],
  shutdownGrace: aDuration
}

/**
 * A stateless server for both eras, with no SDK in it.
 *
 * @example
 * const server = typedServer({ name: 'calc', version: '1.0.0' })
 * server.tool('now', {}, () => ({ content: [{ type: 'text', text: new Date().toISOString() }] }))
 * await app.register(mcpEra, server.legs)
 */
export function typedServer (info: ServerInfo, options: TypedServerOptions = {}): TypedServer {
  const { name, version } = objectOrEmpty(info)
  if (typeof name !== 'string' || typeof version !== 'string') throw new InvalidOption('typedServer takes { name, version }, both strings.')
  checkOptions('typedServer', options, OPTIONS)
  const registry = new Registry(info, options)
  const wire = new Wire(info, options)
  const inFlightOf = perEndpoint((leg) => new InFlight(leg, options.shutdownGrace))
  const legOf = (era: Era): Leg => async (leg, { versions }) => {
    leg.post('/', serve(era, versions[era], registry, wire, inFlightOf(leg, versions)))
  }
  const server: TypedServer = {
    legs: { modern: legOf('modern'), handshake: legOf('handshake') },
    tool (name, definition, handler) {
      registry.addTool(name, definition as Parameters<Registry['addTool']>[1], handler as Handler<unknown, unknown>)
      return server
    },
    method (name, definition, handler) {
      registry.addMethod(name, definition, handler as Handler<unknown, unknown>)
      return server
    }
  }
  return server
}

export { JsonRpcError } from '../protocol/json-rpc-error.js'
export type { ToolResult, TypedContext, TypedServer, TypedServerOptions } from '../../types/typed.js'
