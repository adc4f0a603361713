// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#requested-schema

import { INVALID_PARAMS } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { compile } from '../../schema/compile.js'
import { normalize } from '../../schema/normalize.js'
import { mapValues } from '../../schema/subschemas.js'

export interface Answer { action: 'accept' | 'decline' | 'cancel', content?: JsonObject }

const PRIMITIVES = ['string', 'number', 'integer', 'boolean']

/** The params of the `elicitation/create` request for a form's schema, or for a URL. */
export function questionOf (
  message: string, schemaOrUrl: object | string, _revision: string
): JsonObject {
  if (isUrl(schemaOrUrl)) return { mode: 'url', message, url: new URL(schemaOrUrl).href }
  return { message, requestedSchema: toForm(schemaOrUrl) }
}

/** What `elicit` gives for the client's answer to that request. */
export function readAnswer (
  { action, content }: Answer, schemaOrUrl: object | string, _revision: string
): Answer | Promise<Answer> {
  if (action !== 'accept' || isUrl(schemaOrUrl)) return { action }
  return { action, content: checked(content ?? {}, schemaOrUrl) }
}

function isUrl (schemaOrUrl: object | string): schemaOrUrl is string | URL {
  return typeof schemaOrUrl === 'string' || schemaOrUrl instanceof URL
}

/** Gives the fields that were asked for, or throws if they do not fit. */
export function checked (content: JsonObject, schema: object): JsonObject {
  const { json, check } = compile(schema, {
    what: 'the schema of elicit()', valueName: 'content', shared: {}, isShortLived: true
  })
  const problem = check(content)
  if (problem !== null) throw new JsonRpcError(INVALID_PARAMS, `Invalid answer: ${problem}`)
  const fields = objectOrEmpty(json.properties)
  return Object.fromEntries(Object.entries(content).filter(([key]) => Object.hasOwn(fields, key)))
}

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
