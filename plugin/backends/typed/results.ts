import type { ServerInfo } from '../../../types/typed.js'
import type { Call } from '../../call/call.js'
import { type Result, SerializedResult } from '../../call/result.js'
import { checkInputRequired } from '../../eras/input-required.js'
import { toHandshakeResult } from '../../eras/older-revisions.js'
import { isObject, type JsonObject } from '../../protocol/json.js'
import { type CacheFields, toModernResult } from '../../protocol/results.js'

/** What `JSON.stringify` would write in a value's place. A copy made by spreading would lose it. */
export function afterToJson (value: unknown): unknown {
  return isObject(value) && typeof value.toJSON === 'function' ? value.toJSON() : value
}

/**
 * A result of the server's own, which is serialized at most once, as a list is for all callers in
 * one era. A string is the JSON of a modern result's own fields.
 */
export class FixedResult {
  serialized: SerializedResult | undefined

  constructor (readonly value: JsonObject | string) {}
}

/** Gives what a handler has returned the shape of the call's revision. */
export function resultFor (
  call: Call, returned: unknown = {}, info: ServerInfo, cache: CacheFields
): Result {
  if (returned instanceof FixedResult) {
    return (returned.serialized ??= serialize(call, returned, info, cache))
  }
  const result = afterToJson(returned)
  if (!isObject(result)) throw new Error('A handler must return an object, or nothing.')
  if (result.resultType === 'input_required') checkInputRequired(result, call)
  if (call.era === 'modern') return toModernResult(result, call.method, info, cache)
  return toHandshakeResult(result, call.method, call.revision)
}

function serialize (
  call: Call, { value }: FixedResult, info: ServerInfo, cache: CacheFields
): SerializedResult {
  const isText = typeof value === 'string'
  const result = resultFor(call, isText ? {} : value, info, cache) as JsonObject
  const json = JSON.stringify(result)
  if (isText) return new SerializedResult(`${value.slice(0, -1)},${json.slice(1)}`)
  return new SerializedResult(json, Object.keys(result).filter((key) => result[key] !== undefined))
}
