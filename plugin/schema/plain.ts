import type { JsonObject } from '../protocol/json.js'
import { mapSubschemas } from './subschemas.js'

/**
 * Ajv compiles these with any value that the meta-schema allows. Others can still fail there, such
 * as a `pattern` that is no regular expression.
 */
const PLAIN_KEYWORDS = new Set([
  '$schema', 'type', 'title', 'description', 'default', 'examples', 'format',
  'properties', 'required', 'additionalProperties', 'items', 'minItems', 'maxItems',
  'minLength', 'maxLength', 'minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum',
  'anyOf', 'oneOf', 'allOf'
])

/** Whether the meta-schema alone can tell if a normalized schema is usable. */
export function isPlain (schema: JsonObject): boolean {
  let result = Object.entries(schema).every(([keyword, value]) => isPlainKeyword(keyword, value))
  mapSubschemas(schema, (part) => { result &&= isPlain(part) })
  return result
}

function isPlainKeyword (keyword: string, value: unknown): boolean {
  if (keyword === 'const') return isString(value)
  if (keyword === 'enum') return Array.isArray(value) && value.length > 0 && value.every(isString)
  return PLAIN_KEYWORDS.has(keyword)
}

function isString (value: unknown): boolean {
  return typeof value === 'string'
}
