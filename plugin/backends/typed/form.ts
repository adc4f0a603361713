// What `elicit` asks a client, and what it makes of the answer.
// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#requested-schema

import { invalidAnswer } from '../../eras/input-required.js'
import { choicesOf } from '../../eras/older-forms.js'
import { andThen } from '../../protocol/attempt.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { compile } from '../../schema/compile.js'
import { normalize } from '../../schema/normalize.js'
import { mapValues, targetOf } from '../../schema/subschemas.js'

export interface Answer { action: 'accept' | 'decline' | 'cancel', content?: JsonObject }

const PRIMITIVES = ['string', 'number', 'integer', 'boolean']
const FORMATS: unknown[] = ['email', 'uri', 'date', 'date-time']

/** The params of the `elicitation/create` request for a form's schema, or for a URL. */
export function questionOf (message: string, schemaOrUrl: object | string): JsonObject {
  if (isUrl(schemaOrUrl)) return { mode: 'url', message, url: new URL(schemaOrUrl).href }
  return { message, requestedSchema: toForm(schemaOrUrl) }
}

/** What `elicit` gives for the client's answer to that request. */
export async function readAnswer (
  { action, content }: Answer, schemaOrUrl: object | string
): Promise<Answer> {
  if (action !== 'accept' || isUrl(schemaOrUrl)) return { action }
  return { action, content: await checked(objectOrEmpty(content), schemaOrUrl) }
}

/**
 * Gives what the schema makes of the fields that were asked for, or throws if they do not fit.
 * For plain JSON Schema it gives no promise.
 */
export function checked (content: JsonObject, schema: object): JsonObject | Promise<JsonObject> {
  const form = compile(schema, { what: 'the schema of elicit()', valueName: 'content', shared: {} })
  const fields = objectOrEmpty(form.json.properties)
  const asked = Object.entries(content).filter(([name]) => Object.hasOwn(fields, name))
  return andThen(form.read(Object.fromEntries(asked)), (parsed) => {
    if (parsed.problem === undefined) return parsed.value as JsonObject
    throw invalidAnswer(parsed.problem)
  })
}

function isUrl (schemaOrUrl: object | string): schemaOrUrl is string | URL {
  return typeof schemaOrUrl === 'string' || schemaOrUrl instanceof URL
}

/** Puts a schema into the few forms that clients can show, or throws if it has another. */
function toForm (schema: object): JsonObject {
  const root = normalize(schema)
  const { type, properties = {}, required } = root
  if (type !== 'object') throw new Error('The schema of elicit() must be of type "object".')
  const fields = mapValues(properties as JsonObject, (field) => toField(field, root))
  return { type, properties: fields, required }
}

function toField (schema: unknown, root: JsonObject): JsonObject {
  const { format, ...field } = resolved(schema, root)
  // A client refuses a form with any other format. The answer is still checked for it.
  if (FORMATS.includes(format)) field.format = format
  const choice = asChoice(field, 'oneOf')
  if (choice !== undefined) return { ...choice, type: 'string' }
  if (PRIMITIVES.includes(field.type as string)) return field
  const items = field.type === 'array' && asChoice(resolved(field.items, root), 'anyOf')
  if (items) return { ...field, items }
  throw new Error('A field of elicit() must be a string, a number, a boolean, a choice of ' +
    `strings or a list of such choices, and not ${JSON.stringify(schema)}.`)
}

function resolved (schema: unknown, root: JsonObject): JsonObject {
  const { $ref, ...own } = objectOrEmpty(schema)
  return $ref === undefined ? own : { ...targetOf($ref, root), ...own }
}

/** TypeBox writes a choice as a union of literals, which clients know only if each has a title. */
function asChoice (field: JsonObject, titledKeyword: string): JsonObject | undefined {
  const { anyOf, oneOf, ...rest } = field
  const choices = choicesOf(field)
  const values = choices.map((choice) => choice.const)
  if (values.length === 0 || values.some((value) => typeof value !== 'string')) return undefined
  if (!choices.some(({ title }) => title)) return { ...rest, type: 'string', enum: values }
  const titled = choices.map(({ const: value, title = value }) => ({ const: value, title }))
  return { ...rest, [titledKeyword]: titled }
}
