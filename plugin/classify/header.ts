import type { HeaderSource } from '../../types/classify.js'

export const PROTOCOL_VERSION_HEADER = 'mcp-protocol-version'

/**
 * Reads a header by its name in any case. An empty value counts as no header, and identical
 * repeats count as one.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#case-sensitivity
 */
export function header (headers: HeaderSource | null | undefined, name: string): string | null {
  try {
    // Nearly every call asks for the version header, whose name is in lower case already.
    const lowerCaseName = name === PROTOCOL_VERSION_HEADER ? name : name.toLowerCase()
    return headerValue(lookUp(headers ?? {}, lowerCaseName))
  } catch {
    // The caller's object may have getters that throw, and the classifier promises not to.
    return null
  }
}

function lookUp (headers: HeaderSource, lowerCaseName: string): unknown {
  if (typeof headers.get === 'function') return headers.get(lowerCaseName)
  let found: unknown
  for (const key of Object.keys(headers)) {
    // The two cheap comparisons spare most keys the conversion to lower case.
    if (key.length !== lowerCaseName.length) continue
    if (key !== lowerCaseName && key.toLowerCase() !== lowerCaseName) continue
    const value = (headers as Record<string, unknown>)[key]
    // A plain object can hold one name in several spellings. They are repeats of one header.
    found = found === undefined ? value : [found, value].flat()
  }
  return found
}

/**
 * Normalizes a header's value as `header` does. Use it on `request.headers[name]`, where Node has
 * put the names in lower case and no search is needed.
 */
export function headerValue (value: unknown): string | null {
  const text = Array.isArray(value) ? value.filter(isString).join(', ') : value
  if (typeof text !== 'string') return null
  if (!text.includes(',')) return text.trim() || null

  // Node and Fetch join a repeated header with commas. Repeats that differ stay joined, so that
  // they equal no single value and the request is refused.
  const parts = text.split(',').map((part) => part.trim())
  const distinct = new Set(parts.filter((part) => part !== ''))
  if (distinct.size > 1) return text.trim()
  return [...distinct][0] ?? null
}

function isString (value: unknown): value is string {
  return typeof value === 'string'
}
