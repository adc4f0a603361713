import { isObject, type JsonObject } from '../protocol/json.js'
import { upgradeKeywords } from './dialect.js'
import type { Direction, SchemaCode } from './libraries.js'
import { References, type SharedSchemas } from './references.js'
import { asSchemaObject, mapSubschemas, mapValues } from './subschemas.js'

/**
 * These have done their work once the references are resolved. An `$id` would also do harm: the
 * official clients keep validators by it, and would check one tool's result with another's schema.
 * `$async` would make Ajv return a promise, which passes for a yes.
 */
const LEFT_OUT = new Set([
  '$schema', '$vocabulary', '$id', '$anchor', '$dynamicAnchor', '$defs', 'definitions', '$async'
])
const DIALECT = 'https://json-schema.org/draft/2020-12/schema'
const ANNOTATIONS = new Set(['title', 'description', '$comment', 'examples', 'default'])

/**
 * Turns TypeBox 0.34 or 1.x, draft-07 or 2020-12 into plain JSON Schema 2020-12 that stands alone.
 * Each `$ref` of the result is `#` or `#/$defs/<name>`, and it has no `$id`. With `code`, the
 * parts that have code of their own are marked, so that result is not for clients.
 */
export function normalize (
  schema: object, shared: SharedSchemas = {}, direction: Direction = 'input', code?: SchemaCode[]
): JsonObject {
  const references = new References(shared, direction, code)
  const pointers = new Map<JsonObject, string>()
  const definitions = new Map<string, JsonObject>()
  const anchors = new Set<unknown>([undefined])

  const pointerTo = (target: JsonObject, reference: string): string => {
    if (!pointers.has(target)) {
      const name = freeName(reference, definitions)
      pointers.set(target, `#/$defs/${name}`)
      // The name is taken before the copy is made, since the target may refer to others.
      definitions.set(name, target).set(name, copy(target))
    }
    return pointers.get(target) as string
  }
  const copy = (source: JsonObject): JsonObject => {
    const { $dynamicRef, ...result } = mapSubschemas(withoutLeftOut(source), copy)
    // Nothing refers to it any more. It stays as its author wrote it, unless its name is taken.
    if (!anchors.has(source.$anchor)) anchors.add(result.$anchor = source.$anchor)
    if (typeof source.$ref === 'string') {
      result.$ref = pointerTo(references.resolve(source.$ref, source), source.$ref)
    }
    if (typeof $dynamicRef === 'string') {
      const $ref = pointerTo(references.resolveDynamic($dynamicRef, source), $dynamicRef)
      result.allOf = [result.allOf ?? [], { $ref }].flat()
    }
    return upgradeKeywords(result)
  }

  // A root that only refers to another schema, as that of `Type.Module` does, is replaced by that
  // schema, because clients look for `type` and `properties` at the root.
  let root = references.addDocument(schema)
  let annotations: JsonObject = {}
  while (isAlias(root)) {
    if (pointers.has(root)) throw new Error('it refers to nothing but itself')
    pointers.set(root, '#')
    const { $ref, ...own } = withoutLeftOut(root)
    annotations = { ...own, ...annotations }
    root = references.resolve($ref as string, root)
  }
  pointers.set(root, '#')
  const json = { ...copy(root), ...annotations }
  const { $schema } = schema as JsonObject
  if ($schema === DIALECT) json.$schema = $schema
  if (definitions.size > 0) json.$defs = Object.fromEntries(definitions)
  // Before 2026-07-28, each of the root's properties has to be an object, so not `true`.
  // https://modelcontextprotocol.io/specification/2025-11-25/schema#tool
  if (isObject(json.properties)) json.properties = mapValues(json.properties, asSchemaObject)
  return json
}

function withoutLeftOut (schema: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(schema).filter(([keyword]) => !LEFT_OUT.has(keyword)))
}

function isAlias (schema: JsonObject): boolean {
  const { $ref, ...rest } = withoutLeftOut(schema)
  return typeof $ref === 'string' && Object.keys(rest).every((keyword) => ANNOTATIONS.has(keyword))
}

/** A model reads these names, so each is the last word of the reference that led to it. */
function freeName (reference: string, taken: ReadonlyMap<string, unknown>): string {
  const word = reference.match(/[\w.-]+/g)?.at(-1) ?? 'schema'
  let name = word
  for (let count = 2; taken.has(name); count++) name = `${word}_${count}`
  return name
}
