// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#requested-schema

import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { normalize } from '../../schema/normalize.js'
import { mapValues } from '../../schema/subschemas.js'

const PRIMITIVES = ['string', 'number', 'integer', 'boolean']

/** Puts a schema into the few forms that clients can show, or throws if it has another. */
export function toForm (schema: object): JsonObject {
  const { type, properties = {}, required } = normalize(schema)
  if (type !== 'object') throw new Error('The schema of elicit() must be of type "object".')
  return { type, properties: mapValues(properties as JsonObject, toField), required }
}

function toField (value: unknown): JsonObject {
  const field = objectOrEmpty(value)
  const choice = asChoice(field, 'oneOf')
  if (choice !== undefined) return { ...choice, type: 'string' }
  if (PRIMITIVES.includes(field.type as string)) return field
  const items = field.type === 'array' && asChoice(objectOrEmpty(field.items), 'anyOf')
  if (items) return { ...field, items }
  throw new Error('A field of elicit() must be a string, a number, a boolean, a choice of ' +
    `strings or a list of such choices, and not ${JSON.stringify(value)}.`)
}

/** TypeBox writes a choice as a union of literals, which clients know only if each has a title. */
function asChoice (field: JsonObject, titledKeyword: string): JsonObject | undefined {
  const { anyOf, oneOf = anyOf, ...rest } = field
  const options = Array.isArray(oneOf) ? oneOf.map(objectOrEmpty) : []
  const values = Array.isArray(field.enum) ? field.enum : options.map((option) => option.const)
  if (values.length === 0 || values.some((value) => typeof value !== 'string')) return undefined
  if (!options.some(({ title }) => title)) return { ...rest, type: 'string', enum: values }
  const titled = options.map(({ const: value, title = value }) => ({ const: value, title }))
  return { ...rest, [titledKeyword]: titled }
}
