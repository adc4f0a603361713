// What `elicit` asks a client, and what it makes of the answer.
// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#requested-schema

import { andThen } from '../../protocol/attempt.js'
import { INVALID_PARAMS, INVALID_REQUEST } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { compile } from '../../schema/compile.js'
import { normalize } from '../../schema/normalize.js'
import { mapValues, targetOf } from '../../schema/subschemas.js'

export interface Answer { action: 'accept' | 'decline' | 'cancel', content?: JsonObject }

interface Form { type: 'object', properties: Record<string, JsonObject>, required?: string[] }
interface Choice { const: string, title?: string }

const PRIMITIVES = ['string', 'number', 'integer', 'boolean']
const FORMATS: unknown[] = ['email', 'uri', 'date', 'date-time']
/**
 * It brought URLs, lists of choices, and `oneOf` for choices with titles.
 * https://modelcontextprotocol.io/specification/2025-11-25/changelog
 */
const FIRST_WITH_LISTS = '2025-11-25'

/** The params of the `elicitation/create` request for a form's schema, or for a URL. */
export function questionOf (
  message: string, schemaOrUrl: object | string, revision: string
): JsonObject {
  const isOlder = revision < FIRST_WITH_LISTS
  if (!isUrl(schemaOrUrl)) {
    const form = toForm(schemaOrUrl)
    return { message, requestedSchema: isOlder ? toOlderForm(form) : form }
  }
  if (!isOlder) return { mode: 'url', message, url: new URL(schemaOrUrl).href }
  throw new JsonRpcError(INVALID_REQUEST, 'This request must send the user to a page, which ' +
    `needs protocol revision ${FIRST_WITH_LISTS} or later.`)
}

/** What `elicit` gives for the client's answer to that request. */
export function readAnswer (
  { action, content }: Answer, schemaOrUrl: object | string, revision: string
): Answer | Promise<Answer> {
  if (action !== 'accept' || isUrl(schemaOrUrl)) return { action }
  const given = objectOrEmpty(content)
  const fields = revision < FIRST_WITH_LISTS ? fromOlderForm(given, toForm(schemaOrUrl)) : given
  return andThen(checked(fields, schemaOrUrl), (content) => ({ action, content }))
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
    throw new JsonRpcError(INVALID_PARAMS, `Invalid answer: ${parsed.problem}`)
  })
}

function isUrl (schemaOrUrl: object | string): schemaOrUrl is string | URL {
  return typeof schemaOrUrl === 'string' || schemaOrUrl instanceof URL
}

/** Puts a schema into the few forms that clients can show, or throws if it has another. */
function toForm (schema: object): Form {
  const root = normalize(schema)
  const { type, properties = {}, required } = root
  if (type !== 'object') throw new Error('The schema of elicit() must be of type "object".')
  const fields = mapValues(properties as JsonObject, (field) => toField(field, root))
  return { type, properties: fields, required } as Form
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

function choicesOf ({ enum: values, anyOf, oneOf = anyOf }: JsonObject): Choice[] {
  if (Array.isArray(oneOf)) return oneOf.map(objectOrEmpty) as unknown as Choice[]
  return Array.isArray(values) ? values.map((value: string) => ({ const: value })) : []
}

/** https://modelcontextprotocol.io/specification/2025-06-18/client/elicitation#request-schema */
function toOlderForm (form: Form): Form {
  const properties = Object.entries(form.properties).flatMap(([name, field]) => {
    if (field.type === 'array') return checkboxesOf(name, form).map(({ key, box }) => [key, box])
    const { oneOf, ...rest } = field
    if (oneOf === undefined) return [[name, field]]
    const choices = choicesOf(field)
    const enumNames = choices.map(({ title }) => title)
    return [[name, { ...rest, enum: choices.map((choice) => choice.const), enumNames }]]
  })
  const required = form.required?.filter((name) => form.properties[name]?.type !== 'array')
  return { ...form, properties: Object.fromEntries(properties) as Form['properties'], required }
}

function fromOlderForm (content: JsonObject, form: Form): JsonObject {
  const fields = { ...content }
  for (const name of Object.keys(form.properties)) {
    const boxes = checkboxesOf(name, form)
    const isAnswered = boxes.some(({ key }) => key in content) || form.required?.includes(name)
    if (boxes.length === 0 || !isAnswered) continue
    const ticked = boxes.filter(({ key, box }) => (content[key] ?? box.default) === true)
    fields[name] = ticked.map(({ value }) => value)
  }
  return fields
}

/** Where there are no lists, a list of choices is one boolean for each choice. */
function checkboxesOf (
  name: string, { properties }: Form
): Array<{ key: string, value: string, box: JsonObject }> {
  const { title = name, description, items, default: chosen } = properties[name] as JsonObject
  return choicesOf(objectOrEmpty(items)).map(({ const: value, title: label = value }) => {
    const key = `${name}.${value}`
    if (Object.hasOwn(properties, key)) {
      throw new Error(`The field "${key}" of elicit() has the name of a choice of "${name}".`)
    }
    const isChosen = Array.isArray(chosen) && chosen.includes(value)
    const box = { type: 'boolean', title: `${String(title)}: ${label}`, description }
    return { key, value, box: { ...box, default: isChosen } }
  })
}
