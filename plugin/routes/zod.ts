// What JSON Schema does not say of a Zod schema, such as the names in one from before 4.2, or
// whether a field of a URL takes a value or its text. Zod 3, Zod 4 and zod/mini are read alike.
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** The fields of an object schema by name, or `undefined` if it is not one of Zod's. */
export function zodFields (schema: unknown): Map<string, unknown> | undefined {
  const shapes = innermost(schema).flatMap(({ shape }) => shape ?? [])
  if (shapes.length === 0) return undefined
  return new Map(shapes.flatMap((it) => Object.entries(typeof it === 'function' ? it() : it)))
}

/**
 * The fields that must get a boolean or a number as it is. As text, `z.boolean()` would refuse
 * `false`, and `z.coerce.boolean()` would make it `true`.
 */
export function fieldsTakingValues (schema: unknown): string[] {
  const isValue = ({ typeName, type }: JsonObject): boolean =>
    /^(Zod)?(boolean|number)$/i.test(String(typeName ?? type))
  const fields = [...zodFields(schema) ?? []]
  return fields.filter(([, field]) => innermost(field).some(isValue)).map(([name]) => name)
}

/** Whether a Zod 4 schema is more than a plain object of its fields. */
export function hasOwnChecks (schema: unknown): boolean {
  const { type, checks = [] } = objectOrEmpty(objectOrEmpty(schema).def)
  return type !== 'object' || (checks as unknown[]).length > 0
}

/** The definitions that first see the input, inside optionals, refinements, lists and unions. */
function innermost (schema: unknown): JsonObject[] {
  const { _def: classic, def: mini } = objectOrEmpty(schema)
  const def = objectOrEmpty(classic ?? mini)
  // A function that stands before the schema was written for the text of a URL.
  if (objectOrEmpty(def.effect).type === 'preprocess') return []
  const element = def.typeName === 'ZodArray' ? def.type : def.element
  const inner = [def.innerType, def.schema, def.in, def.options, def.left, def.right, element]
    .flat().filter(Boolean)
  return inner.length === 0 ? [def] : inner.flatMap(innermost)
}
