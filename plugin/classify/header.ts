import type { HeaderSource } from '../../types/classify.js'

export const PROTOCOL_VERSION_HEADER = 'mcp-protocol-version'

/** Reads a header by its name in any case. Empty is absent, and identical repeats count as one. */
export function header (headers: HeaderSource | null | undefined, name: string): string | null {
  try {
    return headerValue(lookUp(headers ?? {}, name === PROTOCOL_VERSION_HEADER ? name : name.toLowerCase()))
  } catch {
    return null
  }
}

function lookUp (headers: HeaderSource, name: string): unknown {
  if (typeof headers.get === 'function') return headers.get(name)
  let found: unknown
  for (const key of Object.keys(headers)) {
    if (key.length !== name.length || (key !== name && key.toLowerCase() !== name)) continue
    const value = (headers as Record<string, unknown>)[key]
    found = found === undefined ? value : [found, value].flat()
  }
  return found
}

/** The second half of `header`, for headers whose names Node has already put in lower case. */
export function headerValue (value: unknown): string | null {
  const text = Array.isArray(value) ? value.filter((line) => typeof line === 'string').join(', ') : value
  if (typeof text !== 'string') return null
  if (!text.includes(',')) return text.trim() || null
  const values = new Set(text.split(',').map((part) => part.trim()).filter(Boolean))
  return values.size > 1 ? text.trim() : [...values][0] ?? null
}
