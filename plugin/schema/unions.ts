// What a normalized schema allows, as far as an error message needs to know.

import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { targetOf } from './subschemas.js'

/** The alternatives of a schema, through references and nested unions. Others have just one. */
export function branchesOf (schema: unknown, root: JsonObject): JsonObject[] {
  const seen = new Set<JsonObject>()
  const visit = (part: unknown): JsonObject[] => {
    if (!isObject(part) || seen.has(part)) return []
    seen.add(part)
    if (part.$ref !== undefined) return visit(targetOf(part.$ref, root))
    const branches = part.anyOf ?? part.oneOf
    return Array.isArray(branches) ? branches.flatMap(visit) : [part]
  }
  return visit(schema)
}

/** The values that a branch lists, if it takes no others. */
export function literalsOf (branch: JsonObject): unknown[] | undefined {
  if ('const' in branch) return [branch.const]
  return branch.type === 'null' ? [null] : branch.enum as unknown[] | undefined
}

/** The values that a property can have, if all of them are listed. */
export function literalsOfProperty (
  { properties }: JsonObject, name: string, root: JsonObject
): unknown[] | undefined {
  const lists = branchesOf(objectOrEmpty(properties)[name], root).map(literalsOf)
  return lists.length === 0 || lists.includes(undefined) ? undefined : lists.flat()
}

export function allowsTypeOf (value: unknown, { type }: JsonObject): boolean {
  const types = [type].flat()
  if (type === undefined || (Number.isInteger(value) && types.includes('integer'))) return true
  if (value === null) return types.includes('null')
  return types.includes(Array.isArray(value) ? 'array' : typeof value)
}

/** The properties, such as `kind`, for which every one of these branches lists its values. */
export function tagsOf (branches: JsonObject[], root: JsonObject): string[] {
  return Object.keys(objectOrEmpty(branches[0]?.properties)).filter((name) =>
    branches.every((branch) => literalsOfProperty(branch, name, root) !== undefined))
}
