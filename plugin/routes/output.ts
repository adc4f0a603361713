// A tool's output schema is a promise that clients check. A route's response schema only steers its
// serializer, which sees to types and names, and lets any value of the right type through.
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { compile, type CompiledSchema } from '../schema/compile.js'
import type { SharedSchemas } from '../schema/references.js'
import { mapSubschemas } from '../schema/subschemas.js'
import { conjuncts, typeOf } from '../schema/unions.js'
import { contentOf, JSON_TYPE, moveTo, readIfPossible } from './schemas.js'

const KEPT = [
  'type', 'properties', 'patternProperties', 'additionalProperties', 'items', 'prefixItems',
  'allOf', 'anyOf', '$ref', '$defs', 'title', 'description', 'examples', 'deprecated'
]

/** Holds a success that the route's schemas do not describe, as clients insist on a fit. */
const OTHER_RESPONSE = {
  type: 'object',
  properties: { otherResponse: { type: 'object' } },
  required: ['otherResponse']
}

/** There is one only if all success responses with a body are JSON objects, or all JSON lists. */
export function describeResponses (
  responses: unknown, shared: SharedSchemas
): CompiledSchema | undefined {
  const schemas = Object.entries(objectOrEmpty(responses))
    .filter(([status]) => /^2(?!0[45])/.test(status))
    .flatMap(([, response]) => contentOf(response) ?? [['application/json', response] as const])
    .map(([type, schema]) => (JSON_TYPE.test(type) || type === '*/*')
      ? readIfPossible(schema, 'response', shared) ?? {}
      : {})
  const [type, ...otherTypes] = new Set(schemas.map(serializedType))
  if ((type !== 'object' && type !== 'array') || otherTypes.length > 0) return undefined
  return describeOutput(schemas)
}

/** A schema that takes the values of all `schemas`, and any `otherResponse`. */
export function describeOutput (schemas: JsonObject[]): CompiledSchema {
  const isObject = schemas.every((schema) => serializedType(schema) === 'object')
  const loose = schemas.map(loosened)
  const hasRoom = isObject && loose.some((schema) => takesAnyProperty(schema, schema))
  const json = unionOf(hasRoom ? loose : [...loose, OTHER_RESPONSE])
  const options = { what: 'its response', valueName: 'response', shared: {} }
  return compile(isObject ? { ...json, type: 'object' } : json, options)
}

function takesAnyProperty (schema: unknown, root: JsonObject): boolean {
  return conjuncts(schema, root).every(({ additionalProperties, patternProperties, anyOf }) => {
    const rules = { ...objectOrEmpty(additionalProperties), ...objectOrEmpty(patternProperties) }
    if (Object.keys(rules).length > 0) return false
    return !Array.isArray(anyOf) || anyOf.some((branch) => takesAnyProperty(branch, root))
  })
}

function unionOf (schemas: JsonObject[]): JsonObject {
  if (schemas.length === 1) return schemas[0] as JsonObject
  const named = schemas.map((schema, index) => [`response_${index + 1}`, schema] as const)
  return {
    anyOf: named.map(([name]) => ({ $ref: `#/$defs/${name}` })),
    $defs: Object.fromEntries(named.map(([name, schema]) => [name, moveTo(name, schema)]))
  }
}

/** A serializer takes a schema with `properties` for that of an object. */
function serializedType (schema: JsonObject): unknown {
  return typeOf(schema, schema, ({ type, properties }) => type ?? (properties && 'object'))
}

/** Keeps what a serializer enforces. Nothing is required, which leaves room for `otherResponse`. */
function loosened (schema: JsonObject): JsonObject {
  const all = mapSubschemas(schema, loosened)
  all.anyOf ??= all.oneOf
  // The model still learns of the usual values.
  all.examples ??= 'const' in all ? [all.const] : all.enum
  const kept = Object.fromEntries(KEPT.map((keyword) => [keyword, all[keyword]])
    .filter(([, value]) => value !== undefined && value !== false))
  return all.nullable === true ? { anyOf: [kept, { type: 'null' }] } : kept
}
