import type { ServerInfo, TypedServerOptions } from '../../../types/typed.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { SERVER_INFO_KEY } from '../../protocol/meta.js'
import { CACHEABLE, resultJson, toModernResult } from '../../protocol/results.js'
import type { HandlerContext } from './context.js'
import { checkInputRequired } from './input-required.js'
import { withKnownContent } from './older-revisions.js'

const TEXT_RESULT_KEYS = ['content']
const TEXT_BLOCK_KEYS = ['type', 'text']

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
  /** What follows the own fields of an ordinary modern result, serialized once. */
  readonly #modernEnd: string

  constructor (private readonly info: ServerInfo, private readonly options: TypedServerOptions) {
    const fields = { resultType: 'complete', _meta: { [SERVER_INFO_KEY]: info } }
    this.#modernEnd = `,${JSON.stringify(fields).slice(1)}`
  }

  encode (context: HandlerContext, returned: unknown = {}): string {
    if (returned instanceof FixedResult) {
      const { value } = returned
      if (typeof value === 'string') return value.slice(0, -1) + this.#modernEnd
      return (returned.json ??= this.encode(context, value))
    }
    const result = afterToJson(returned)
    if (!isObject(result)) throw new Error('A handler must return an object, or nothing.')
    if (result.resultType === 'input_required') {
      checkInputRequired(result, context)
      // It is the session that reads this, and not the client.
      if (context.era === 'handshake') return resultJson(result)
    }
    const { method } = context.call.message
    const text = method === 'tools/call' ? onlyTextOf(result) : undefined
    if (text !== undefined) {
      const end = context.era === 'modern' ? this.#modernEnd : '}'
      return `{"content":[{"type":"text","text":${JSON.stringify(text)}}]${end}`
    }
    if (context.era === 'modern') return this.#modern(result, method)
    return forHandshake(withKnownContent(result, method, context.revision), method)
  }

  #modern (result: JsonObject, method: string): string {
    if (CACHEABLE.has(method) || 'resultType' in result || result._meta !== undefined) {
      return resultJson(toModernResult(result, method, this.info, this.options))
    }
    // Joining the two texts saves copying the result and serializing the same end for each call.
    const own = resultJson(result)
    return own === '{}' ? `{${this.#modernEnd.slice(1)}` : own.slice(0, -1) + this.#modernEnd
  }
}

/**
 * The text of a result that is one text block and nothing else, as most results of tools are.
 * V8 serializes a string six times as fast as the three levels around it.
 */
function onlyTextOf (result: JsonObject): string | undefined {
  const { content } = result
  if (!Array.isArray(content) || content.length !== 1 || 'toJSON' in content) return undefined
  const block = objectOrEmpty(content[0])
  const { type, text } = block
  const isBare = type === 'text' && typeof text === 'string' &&
    hasOnly(block, TEXT_BLOCK_KEYS) && hasOnly(result, TEXT_RESULT_KEYS)
  return isBare ? text : undefined
}

/** Whether `JSON.stringify` would write these keys of `value`, and no others. */
function hasOnly (value: JsonObject, keys: string[]): boolean {
  const own = Object.keys(value)
  return own.length === keys.length && own.every((key, index) => key === keys[index]) &&
    !('toJSON' in value)
}

/** Leaves out the fields that only the modern era has. */
function forHandshake (result: JsonObject, method: string): string {
  if (CACHEABLE.has(method)) {
    const { resultType, ttlMs, cacheScope, ...rest } = result
    return resultJson(rest)
  }
  if (result.resultType === undefined) return resultJson(result)
  return resultJson({ ...result, resultType: undefined })
}
