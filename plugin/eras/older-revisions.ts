// A client rejects a whole result if one part has a form that its revision lacks. These functions
// give the nearest form that the revision has.

import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { CACHEABLE } from '../protocol/results.js'
import { normalize } from '../schema/normalize.js'

/** https://modelcontextprotocol.io/specification/2025-03-26/changelog */
const FIRST_WITH_AUDIO = '2025-03-26'
/** https://modelcontextprotocol.io/specification/2025-06-18/changelog */
const FIRST_WITH_RESOURCE_LINKS = '2025-06-18'

/**
 * In the handshake era, structured content is an object, so any other goes inside `{ result }`.
 * https://modelcontextprotocol.io/specification/2025-11-25/server/tools#structured-content
 */
export function wrapOutputSchema (schema: JsonObject): JsonObject {
  // With an `$id`, the schema's own references keep their meaning below the new root.
  const properties = { result: { ...schema, $id: 'result' } }
  return normalize({ type: 'object', properties, required: ['result'] })
}

/** The revision that a session gets. `served` has the oldest first. */
export function revisionFor (asked: unknown, served: readonly string[]): string | undefined {
  return served.find((revision) => revision === asked) ?? served.at(-1)
}

/** Leaves out the fields that only the modern era has. A session reads `input_required` itself. */
export function toHandshakeResult (
  result: JsonObject, method: string, revision: string
): JsonObject {
  if (result.resultType === 'input_required') return result
  const known = withKnownContent(result, method, revision)
  if (known.resultType === undefined && !CACHEABLE.has(method)) return known
  const { resultType, ...complete } = known
  const { ttlMs, cacheScope, ...uncached } = complete
  return CACHEABLE.has(method) ? uncached : complete
}

/** Replaces the content blocks of a tool's or a prompt's result that `revision` does not have. */
function withKnownContent (result: JsonObject, method: string, revision: string): JsonObject {
  if (revision >= FIRST_WITH_RESOURCE_LINKS) return result
  const { content, messages } = result
  if (method === 'tools/call' && Array.isArray(content) && content.some(isNewerBlock)) {
    return { ...result, content: content.map((block, index) => convert(block, index, revision)) }
  }
  if (method !== 'prompts/get' || !Array.isArray(messages)) return result
  const converted = messages.map(objectOrEmpty).map((message, index) =>
    ({ ...message, content: convert(message.content, index, revision) }))
  return { ...result, messages: converted }
}

function isNewerBlock (block: unknown): block is JsonObject {
  return isObject(block) && (block.type === 'resource_link' || block.type === 'audio')
}

function convert (block: unknown, index: number, revision: string): unknown {
  if (!isNewerBlock(block)) return block
  const { type, annotations, _meta, mimeType } = block
  if (type === 'resource_link') {
    const { name, title = name, uri, description } = block
    const link = `${String(title)}: ${String(uri)}`
    const text = typeof description === 'string' ? `${link}\n${description}` : link
    return { type: 'text', text, annotations, _meta }
  }
  if (revision >= FIRST_WITH_AUDIO) return block
  // An embedded resource can hold any bytes. It must have a URI, though nobody reads from it.
  const resource = { uri: `audio:${index}`, mimeType, blob: block.data }
  return { type: 'resource', resource, annotations, _meta }
}
