import type { ServerInfo, TypedServerOptions } from '../../types/typed.js'
import { isObject, type JsonObject } from '../protocol/json.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'
import { CACHEABLE, toModernResult } from '../protocol/results.js'
import type { HandlerContext } from './context.js'
import { checkInputRequired } from './input-required.js'
import { withKnownContent } from './older-revisions.js'

/** What `JSON.stringify` would write in a value's place. A copy made by spreading would lose it. */
export function afterToJson (value: unknown): unknown {
  return isObject(value) && typeof value.toJSON === 'function' ? value.toJSON() : value
}

/**
 * A result of the server's own, which is serialized at most once, as a list is for all callers in
 * one era. A string is the JSON of a modern result's own fields.
 */
export class FixedResult {
  json: string | undefined

  constructor (readonly value: JsonObject | string) {}
}

/** Writes results as JSON, in the shape of the call's era. */
export class ResultEncoder {
  /** The end of an ordinary modern result, serialized once. */
  readonly #modernEnd: string

  constructor (private readonly info: ServerInfo, private readonly options: TypedServerOptions) {
    const fields = { resultType: 'complete', _meta: { [SERVER_INFO_KEY]: info } }
    this.#modernEnd = JSON.stringify(fields).slice(1)
  }

  encode (context: HandlerContext, returned: unknown = {}): string {
    if (returned instanceof FixedResult) {
      const { value } = returned
      if (typeof value === 'string') return `${value.slice(0, -1)},${this.#modernEnd}`
      return (returned.json ??= this.encode(context, value))
    }
    const result = afterToJson(returned)
    if (!isObject(result)) throw new Error('A handler must return an object, or nothing.')
    if (result.resultType === 'input_required') {
      checkInputRequired(result, context)
      // It is the session that reads this, and not the client.
      if (context.era === 'handshake') return JSON.stringify(result)
    }
    const { method } = context.call.message
    if (context.era === 'modern') return this.#modern(result, method)
    return forHandshake(withKnownContent(result, method, context.revision), method)
  }

  #modern (result: JsonObject, method: string): string {
    if (CACHEABLE.has(method) || 'resultType' in result || result._meta !== undefined) {
      return JSON.stringify(toModernResult(result, method, this.info, this.options))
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
