import { type JsonObject, objectOrEmpty } from './json.js'
import { SERVER_INFO_KEY } from './meta.js'

/** https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/caching */
export const CACHEABLE = new Set([
  'server/discover', 'tools/list', 'prompts/list',
  'resources/list', 'resources/templates/list', 'resources/read'
])

export interface CacheFields { ttlMs?: number, cacheScope?: string }

/** The JSON of a tool's `structuredContent`. */
export function toJson (value: unknown): string {
  try {
    const json: string | undefined = JSON.stringify(value)
    if (json !== undefined) return json
  } catch (cause) {
    if (!/BigInt/.test(String(cause))) throw cause
    const problem = 'The result has a BigInt, which a JSON number cannot carry exactly. ' +
      'The server must send it as text, in a string.'
    throw Object.assign(new Error(problem, { cause }), { expose: true })
  }
  throw new Error("A tool's structuredContent is missing, or is not JSON.")
}

/** Throws unless `result` is written as an object, which its `toJSON` may prevent. */
export function resultJson (result: unknown): string {
  const json: string | undefined = JSON.stringify(result)
  if (json?.[0] !== '{') throw new Error('A result must be a JSON object.')
  return json
}

/** Adds what a result has in the modern era. What it has set itself stays. */
export function toModernResult (
  result: JsonObject, method: string, serverInfo: unknown, defaults: CacheFields = {}
): JsonObject {
  const { resultType = 'complete' } = result
  const cacheFields = resultType === 'complete' && CACHEABLE.has(method) && {
    ttlMs: result.ttlMs ?? defaults.ttlMs ?? 0,
    cacheScope: result.cacheScope ?? defaults.cacheScope ?? 'private'
  }
  const _meta = { ...objectOrEmpty(result._meta), [SERVER_INFO_KEY]: serverInfo }
  return { ...result, ...cacheFields, resultType, _meta }
}
