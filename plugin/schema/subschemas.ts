// Which keywords hold schemas. Others, such as `const` and `default`, hold data that can look like
// one, and a property may be named like any keyword.
// https://json-schema.org/draft/2020-12/json-schema-core#name-a-vocabulary-for-applying-s

import { isObject, type JsonObject } from '../protocol/json.js'

const HOLDS_SCHEMA_OR_LIST = new Set([
  'allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'items', 'prefixItems', 'additionalItems',
  'unevaluatedItems', 'contains', 'additionalProperties', 'unevaluatedProperties', 'propertyNames',
  'contentSchema'
])
const HOLDS_SCHEMAS_BY_NAME = new Set([
  'properties', 'patternProperties', 'dependentSchemas', 'dependencies', '$defs', 'definitions'
])

/** Copies a schema, with each schema object right below it replaced by what `replace` returns. */
export function mapSubschemas (
  schema: JsonObject, replace: (subschema: JsonObject, path: string[]) => unknown
): JsonObject {
  const visit = (value: unknown, ...path: string[]): unknown =>
    isObject(value) ? replace(value, path) : value
  return mapValues(schema, (value, keyword) => {
    if (HOLDS_SCHEMAS_BY_NAME.has(keyword) && isObject(value)) {
      return mapValues(value, (member, name) => visit(member, keyword, name))
    }
    if (!HOLDS_SCHEMA_OR_LIST.has(keyword)) return value
    if (!Array.isArray(value)) return visit(value, keyword)
    return value.map((member, index) => visit(member, keyword, String(index)))
  })
}

/** Whether a schema, or any below it, passes `test`. */
export function somePart (schema: JsonObject, test: (part: JsonObject) => boolean): boolean {
  let found = test(schema)
  mapSubschemas(schema, (part) => { found ||= somePart(part, test) })
  return found
}

export function mapValues (
  object: JsonObject, replace: (value: unknown, key: string) => unknown
): JsonObject {
  const entries = Object.entries(object)
  return Object.fromEntries(entries.map(([key, value]) => [key, replace(value, key)]))
}

/** A key as one step of a JSON Pointer: https://www.rfc-editor.org/rfc/rfc6901#section-3 */
export function pointerStep (key: string): string {
  return key.replaceAll('~', '~0').replaceAll('/', '~1')
}

/** `true` and `false` are schemas too. This gives the objects that mean the same. */
export function asSchemaObject (schema: unknown): unknown {
  if (typeof schema !== 'boolean') return schema
  return schema ? {} : { not: {} }
}

/** What a `$ref` of a normalized schema points to: its root, or one of the root's `$defs`. */
export function targetOf (reference: unknown, root: JsonObject): JsonObject {
  if (reference === '#') return root
  return (root.$defs as JsonObject)[String(reference).slice('#/$defs/'.length)] as JsonObject
}
