import type { ServerInfo, TypedServer, TypedServerOptions } from '../../../types/typed.js'
import {
  aBoolean, aCount, anObject, aString, checkOptions, type Rule
} from '../../options/check.js'
import { InvalidOption } from '../../options/errors.js'
import { objectOrEmpty } from '../../protocol/json.js'
import { SERVER_OPTIONS } from '../../server/options.js'
import { createServer } from '../../server/server.js'
import { typedBackend } from './backend.js'
import { Boot } from './boot.js'
import { catalogMethods } from './catalog/methods.js'
import { Registry } from './registry.js'
import type { AnyHandler, AnyToolDefinition } from './tool.js'

const OPTIONS: Record<string, Rule> = {
  instructions: aString,
  capabilities: anObject,
  ttlMs: [
    (value) => Number.isSafeInteger(value) && Number(value) >= 0, 'whole milliseconds, 0 or more'
  ],
  cacheScope: [(value) => value === 'public' || value === 'private', '"public" or "private"'],
  pageSize: aCount,
  fillDefaults: aBoolean,
  stripOutput: aBoolean,
  ...SERVER_OPTIONS
}

/**
 * A server for both eras, with no SDK in it.
 *
 * @example
 * const server = typedServer({ name: 'calc', version: '1.0.0' })
 * server.tool('now', {}, () => ({ content: [{ type: 'text', text: new Date().toISOString() }] }))
 * await app.register(mcpEra, server.legs)
 */
export function typedServer (info: ServerInfo, options: TypedServerOptions = {}): TypedServer {
  const { name, version } = objectOrEmpty(info)
  if (typeof name !== 'string' || typeof version !== 'string') {
    throw new InvalidOption('typedServer takes { name, version }, both strings.')
  }
  checkOptions('typedServer', options, OPTIONS)
  const boot = new Boot()
  const registry = new Registry(info, options, boot)
  const backend = typedBackend(registry, info, options, boot)
  const definers: Pick<TypedServer, 'tool' | 'method'> = {
    tool (name, definition, handler) {
      registry.catalog.addTool(name, definition as AnyToolDefinition, handler as AnyHandler)
      return server
    },
    method (name, definition, handler) {
      registry.addMethod(name, definition, handler as AnyHandler)
      return server
    }
  }
  const shared = createServer(backend, { ...options, sessions: options.sessions ?? false })
  const server = Object.assign(catalogMethods(shared, registry.catalog), definers) as TypedServer
  return server
}

export type {
  Completer, ListedResource, PromptResult, ResourceResult, UriVariables, Viewer
} from '../../../types/catalog.js'
export type { CallInfo, EndedCall, Middleware, SessionInfo } from '../../../types/server.js'
export { JsonRpcError } from '../../protocol/json-rpc-error.js'
export type { LogLevel, TypedContext } from '../../../types/handler.js'
export type { ToolResult, TypedServer, TypedServerOptions } from '../../../types/typed.js'
