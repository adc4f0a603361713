// Most results of tools are one text block. V8 serializes a string six times as fast as the levels
// around it, which for a small call is a twentieth of all its work.

import { isObject, type JsonObject } from '../protocol/json.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'

/** What follows the content of a modern result, for each server's description of itself. */
const modernEnds = new WeakMap<object, string>()

/** The JSON of a result that has one text block and nothing else of its own, or else nothing. */
export function serializeText (result: JsonObject): string | undefined {
  const { content } = result
  if (!Array.isArray(content) || content.length !== 1 || 'toJSON' in content) return undefined
  const [block] = content
  const isText =
    hasOnly(block, ['type', 'text']) && block.type === 'text' && typeof block.text === 'string'
  const end = isText ? endOf(result) : undefined
  return end && `{"content":[{"type":"text","text":${JSON.stringify(block.text)}}]${end}`
}

function endOf (result: JsonObject): string | undefined {
  const { resultType, _meta } = result
  if (resultType !== 'complete') return hasOnly(result, ['content']) ? '}' : undefined
  const info = hasOnly(result, ['content', 'resultType', '_meta']) &&
    hasOnly(_meta, [SERVER_INFO_KEY]) && _meta[SERVER_INFO_KEY]
  // Only a description that cannot change may be serialized once.
  if (!isObject(info) || !Object.isFrozen(info)) return undefined
  if (!modernEnds.has(info)) {
    modernEnds.set(info, `,${JSON.stringify({ resultType, _meta }).slice(1)}`)
  }
  return modernEnds.get(info)
}

/** Whether `JSON.stringify` would write these keys of `value`, and no others. */
function hasOnly (value: unknown, keys: string[]): value is JsonObject {
  if (!isObject(value) || 'toJSON' in value) return false
  const own = Object.keys(value)
  return own.length === keys.length && own.every((key, index) => key === keys[index])
}
