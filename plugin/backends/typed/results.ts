import type { ServerInfo } from '../../../types/typed.js'
import type { Call } from '../../call/call.js'
import { type Result, SerializedResult } from '../../call/result.js'
import { checkInputRequired } from '../../eras/input-required.js'
import { toHandshakeResult } from '../../eras/older-revisions.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { type CacheFields, toModernResult } from '../../protocol/results.js'

/** The list that the result of a standard method must have. A tool checks its own. */
const LISTS = new Map([
  ['resources/read', 'contents'],
  ['resources/list', 'resources'],
  ['resources/templates/list', 'resourceTemplates'],
  ['prompts/get', 'messages'],
  ['prompts/list', 'prompts'],
  ['completion/complete', 'values']
])
/** The strings that each type of content block must have. */
const BLOCKS = new Map<unknown, string[]>([
  ['text', ['text']],
  ['image', ['data', 'mimeType']],
  ['audio', ['data', 'mimeType']],
  ['resource_link', ['uri', 'name']],
  ['resource', []]
])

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
  else checkFields(result, call.method)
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

/** A client rejects a whole result for one malformed part, and the server would never learn why. */
function checkFields (result: JsonObject, method: string): void {
  const name = LISTS.get(method)
  if (name === undefined) return
  const list = afterToJson(fieldsOf(name === 'values' ? result.completion : result)[name])
  if (!Array.isArray(list)) throw new Error(`A result of ${method} must have a list of "${name}".`)
  if (name === 'contents') list.forEach(checkContents)
  if (name === 'messages') list.forEach((message) => checkBlock(fieldsOf(message).content))
}

export function checkBlock (given: unknown): void {
  const block = fieldsOf(given)
  const names = BLOCKS.get(block.type)
  if (names === undefined) {
    const types = [...BLOCKS.keys()].join(', ')
    throw new Error(`A content block has the type ${String(block.type)}, and not one of ${types}.`)
  }
  requireStrings(block, names, 'A content block')
  if (block.type === 'resource') checkContents(block.resource)
}

function checkContents (given: unknown): void {
  const contents = fieldsOf(given)
  requireStrings(contents, ['uri', contents.blob === undefined ? 'text' : 'blob'], 'A resource')
}

function requireStrings (object: JsonObject, names: string[], what: string): void {
  for (const name of names) {
    if (Object.hasOwn(object, name) && typeof afterToJson(object[name]) === 'string') continue
    throw new Error(`${what} must have a string as its "${name}".`)
  }
}

function fieldsOf (value: unknown): JsonObject {
  return objectOrEmpty(afterToJson(value))
}
