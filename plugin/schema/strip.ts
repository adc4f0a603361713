// Leaves out what a schema does not declare, as Fastify's serializer does. Ajv's `removeAdditional`
// cannot serve: it removes one branch's properties while it tries another.

import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { Validators } from './ajv.js'
import { targetOf } from './subschemas.js'

/** Strips one parsed JSON value by a normalized schema. */
export class Stripper {
  /** The branch of each union that each value takes. Nested unions would ask again and again. */
  readonly #chosen = new Map<unknown[], Map<object, unknown[]>>()

  constructor (private readonly root: JsonObject, private readonly validators: Validators) {}

  /** Returns a copy of `value` with the properties that any of `schemas` declares. */
  strip (value: unknown, schemas: unknown[]): unknown {
    if (typeof value !== 'object' || value === null) return value
    const all = schemas.flatMap((schema) => this.#applying(schema, value))
    if (Array.isArray(value)) {
      return value.map((item, index) => this.strip(item, all.map((it) => schemaOfItem(it, index))))
    }
    // A schema such as `Type.Unknown()` takes a value whole.
    if (!all.some(describesObject)) return value
    return Object.fromEntries(Object.entries(value).flatMap(([name, member]) => {
      const declared = all.flatMap((schema) => schemasOfProperty(schema, name))
      return declared.length === 0 ? [] : [[name, this.strip(member, declared)]]
    }))
  }

  /** A schema, and those that it brings in for this value. */
  #applying (schema: unknown, value: object): JsonObject[] {
    if (!isObject(schema)) return []
    const { $ref, allOf, anyOf, oneOf, if: condition } = schema
    const more = [allOf, this.#branch(anyOf, value), this.#branch(oneOf, value)].flat()
    if ($ref !== undefined) more.push(targetOf($ref, this.root))
    if (isObject(condition)) more.push(schema[this.validators(condition)(value) ? 'then' : 'else'])
    return [schema, ...more.flatMap((part) => this.#applying(part, value))]
  }

  /** The first branch that the value fits once it is stripped. With none, all of them count. */
  #branch (branches: unknown, value: object): unknown[] {
    if (!Array.isArray(branches)) return []
    const byValue = this.#chosen.get(branches) ?? new Map<object, unknown[]>()
    this.#chosen.set(branches, byValue)
    let chosen = byValue.get(value)
    if (chosen === undefined) {
      const fitting = branches.filter(isObject)
        .find((branch) => this.validators(branch)(this.strip(value, [branch])))
      chosen = fitting === undefined ? branches : [fitting]
      byValue.set(value, chosen)
    }
    return chosen
  }
}

function describesObject (schema: JsonObject): boolean {
  return 'properties' in schema || [schema.type].flat().includes('object')
}

function schemaOfItem (schema: JsonObject, index: number): unknown {
  const { prefixItems, items, unevaluatedItems } = schema
  return (prefixItems as unknown[] | undefined)?.[index] ?? items ?? unevaluatedItems
}

function schemasOfProperty (schema: JsonObject, name: string): unknown[] {
  const { required, additionalProperties, unevaluatedProperties } = schema
  const properties = objectOrEmpty(schema.properties)
  const found = Object.entries(objectOrEmpty(schema.patternProperties))
    .filter(([pattern]) => new RegExp(pattern, 'u').test(name))
    .map(([, subschema]) => subschema)
  if (Object.hasOwn(properties, name)) found.push(properties[name])
  if (found.length > 0) return found
  const other = (additionalProperties ?? unevaluatedProperties) || [required].flat().includes(name)
  return other === false ? [] : [other]
}
