import { parseExactly } from '../endpoint/exact-json.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** The most that a hosted server may send as one message, or one batch. */
export const MAX_MESSAGE_BYTES = 32 * 2 ** 20

/**
 * The messages in a hosted server's text, and none if that is not JSON-RPC. An integer that
 * `JSON.parse` would round becomes a string of its digits, since a rounded id names another record.
 */
export function parseMessages (text: string): JsonObject[] {
  const value = parseExactly(text)
  // A schema is invalid with a string as its `maximum`, and that of a 64-bit integer is common.
  const hasSchemas = Array.isArray(objectOrEmpty(objectOrEmpty(value).result).tools)
  return [hasSchemas ? JSON.parse(text) : value].flat()
    .filter((message) => isObject(message) && message.jsonrpc === '2.0')
}
