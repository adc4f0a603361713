import type { ServerInfo, TypedServerOptions } from '../../types/typed.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'
import type { HandlerContext } from './context.js'
import { checkInputRequired } from './input-required.js'

/** https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/caching */
const CACHEABLE = new Set([
  'server/discover', 'tools/list', 'prompts/list',
  'resources/list', 'resources/templates/list', 'resources/read'
])

/** Writes results as JSON, in the shape of the call's era. */
export class ResultEncoder {
  readonly #cacheFields: JsonObject
  /** The end of an ordinary modern result, serialized once. */
  readonly #modernEnd: string

  constructor (private readonly info: ServerInfo, options: TypedServerOptions) {
    const { ttlMs = 0, cacheScope = 'private' } = options
    this.#cacheFields = { ttlMs, cacheScope }
    const fields = { resultType: 'complete', _meta: { [SERVER_INFO_KEY]: info } }
    this.#modernEnd = JSON.stringify(fields).slice(1)
  }

  encode (context: HandlerContext, result: unknown = {}): string {
    if (!isObject(result)) throw new Error('A handler must return an object, or nothing.')
    if (result.resultType === 'input_required') checkInputRequired(result, context)
    const { method } = context.call.message
    return context.era === 'modern' ? this.#modern(result, method) : forHandshake(result, method)
  }

  #modern (result: JsonObject, method: string): string {
    const { resultType = 'complete', _meta: ownMeta } = result
    const isCacheable = resultType === 'complete' && CACHEABLE.has(method)
    if (isCacheable || 'resultType' in result || ownMeta !== undefined) {
      const _meta = { ...objectOrEmpty(ownMeta), [SERVER_INFO_KEY]: this.info }
      return JSON.stringify({ ...(isCacheable && this.#cacheFields), ...result, resultType, _meta })
    }
    // Joining the two texts saves copying the result and serializing the same end for each call.
    const own = JSON.stringify(result)
    return own === '{}' ? `{${this.#modernEnd}` : `${own.slice(0, -1)},${this.#modernEnd}`
  }
}

/** Leaves out the fields that only the modern era has. */
function forHandshake (result: JsonObject, method: string): string {
  if (CACHEABLE.has(method)) {
    const { resultType, ttlMs, cacheScope, ...rest } = result
    return JSON.stringify(rest)
  }
  if (result.resultType === undefined) return JSON.stringify(result)
  return JSON.stringify({ ...result, resultType: undefined })
}
