// Lays the properties of `params`, `querystring` and `body` side by side, as a tool's arguments.
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { withDefaultsOptional } from '../schema/defaults.js'
import type { SharedSchemas } from '../schema/references.js'
import { asSchemaObject } from '../schema/subschemas.js'
import { conjuncts } from '../schema/unions.js'
import type { Parameter } from './path.js'
import { moveTo, readIfPossible, readSchema } from './schemas.js'
import { zodFields } from './zod.js'

type Part = 'params' | 'query' | 'body'

/** Where an argument goes. With no `key`, it is the whole body. */
interface Destination { part: Part, key: string | undefined }

export interface Input {
  schema: JsonObject
  destinations: Map<string, Destination>
  /** Whether the body is an object made of arguments. It is sent even if it is empty. */
  hasBodyFields: boolean
  /** Whether arguments that `destinations` does not name go into that object. */
  isOpen: boolean
}

interface RouteInput extends Record<Part, unknown> {
  parameters: Parameter[]
  takesBody: boolean
}

interface Field { schema: JsonObject, isRequired: boolean }
interface Argument extends Field, Destination {}

/** `own` is `config.mcp.input`. It replaces the schema, but not where each name goes. */
export function describeInput (route: RouteInput, own: unknown, shared: SharedSchemas): Input {
  const read = own === undefined ? readSchema : readIfPossible
  const [params = {}, readQuery, body] = (['params', 'query', 'body'] as const).map((part) => {
    const schema = route[part] === undefined ? undefined : read(route[part], part, shared)
    // Fastify fills in defaults before it looks for what is required.
    return schema && withDefaultsOptional(schema, (owner, name) =>
      fieldsOf(owner, schema).get(name)?.schema.default !== undefined)
  })
  const isFlat = body !== undefined && isPlainObjectSchema(body)
  const hasRoomInBody = route.takesBody && (body === undefined || isFlat)
  const query = readQuery ?? outlineOfQuery(route.query, hasRoomInBody)
  const all = new Map<string, Argument>()
  const add = (wanted: string, argument: Argument): void => {
    const name = all.has(wanted) ? `${argument.part}_${wanted}` : wanted
    if (all.has(name)) throw new Error(`two of its arguments would be "${name}". Rename one.`)
    all.set(name, argument)
  }

  const declared = fieldsOf(params, params)
  for (const { name: key, isOptional } of route.parameters) {
    const schema = declared.get(key)?.schema ?? { type: 'string' }
    // Hosts refuse a tool that has an argument named `*`.
    add(key === '*' ? 'wildcard' : key, { part: 'params', key, schema, isRequired: !isOptional })
  }
  for (const [key, field] of fieldsOf(query, query)) add(key, { part: 'query', key, ...field })
  if (isFlat) {
    for (const [key, field] of fieldsOf(body, body)) add(key, { part: 'body', key, ...field })
  } else if (body !== undefined) {
    const { $defs, ...schema } = body
    add('body', { part: 'body', key: undefined, schema, isRequired: true })
  }
  if (own !== undefined) {
    return withOwnSchema(readSchema(own, 'input', shared), all, hasRoomInBody, isFlat)
  }

  const others = (isFlat && conjuncts(body, body).find((it) => it.additionalProperties)) || {}
  const { additionalProperties: extra = false } = moveTo('body', others)
  const entries = [...all]
  const required = entries.filter(([, { isRequired }]) => isRequired).map(([name]) => name)
  const schema = {
    type: 'object',
    properties: Object.fromEntries(entries.map(([name, it]) => [name, moveTo(it.part, it.schema)])),
    ...(required.length > 0 && { required }),
    additionalProperties: extra,
    // The server keeps only those definitions that are in use.
    $defs: {
      params: moveTo('params', params),
      query: moveTo('query', query),
      body: moveTo('body', body ?? {})
    }
  }
  return { schema, destinations: all, hasBodyFields: isFlat, isOpen: extra !== false }
}

/** The names in a schema that gives no JSON Schema, which tell its arguments from the body's. */
function outlineOfQuery (schema: unknown, hasRoomInBody: boolean): JsonObject {
  const fields = zodFields(schema)
  if (schema !== undefined && fields === undefined && hasRoomInBody) {
    throw new Error('the names in its querystring schema cannot be read, so its arguments cannot ' +
      "be told from the body's. Write that schema with Zod, or as JSON Schema.")
  }
  return { properties: Object.fromEntries(Array.from(fields?.keys() ?? [], (name) => [name, {}])) }
}

/** Only what `schema` names is sent, so that it can keep a field of the route from the model. */
function withOwnSchema (
  schema: JsonObject, known: Map<string, Argument>, hasRoomInBody: boolean, isFlat: boolean
): Input {
  const fields = fieldsOf(schema, schema)
  for (const [name, { part, isRequired }] of known) {
    if (part !== 'params' || !isRequired || fields.get(name)?.isRequired === true) continue
    throw new Error(`config.mcp.input must require "${name}", which its path needs.`)
  }
  const destinations = new Map<string, Destination>()
  for (const key of fields.keys()) {
    destinations.set(key, known.get(key) ?? { part: hasRoomInBody ? 'body' : 'query', key })
  }
  const fillsBody = hasRoomInBody && [...destinations.values()].some(({ part }) => part === 'body')
  return { schema, destinations, hasBodyFields: isFlat || fillsBody, isOpen: false }
}

/** Whether a list of properties says all that a model needs to know of a body. */
function isPlainObjectSchema (root: JsonObject): boolean {
  const parts = conjuncts(root, root)
  return parts.some(({ properties }) => isObject(properties)) &&
    !parts.some((part) => ['anyOf', 'oneOf', 'if', 'patternProperties'].some((it) => it in part))
}

/** The properties of a union's branches are optional. The route checks how they combine. */
function fieldsOf (schema: unknown, root: JsonObject): Map<string, Field> {
  const parts = conjuncts(schema, root)
  const required = parts.flatMap((part) => part.required)
  const branches = parts.flatMap(({ anyOf, oneOf }) => [anyOf, oneOf].flat())
    .flatMap((branch) => conjuncts(branch, root))
  const fields = new Map<string, Field>()
  for (const [keyword, sources] of [['allOf', parts], ['anyOf', branches]] as const) {
    const named = sources.flatMap(({ properties }) => Object.entries(objectOrEmpty(properties)))
    for (const [name] of named) {
      if (fields.has(name)) continue
      const found = named.filter(([it]) => it === name).map(([, it]) => asSchemaObject(it))
      const schema = (found.length === 1 ? found[0] : { [keyword]: found }) as JsonObject
      fields.set(name, { schema, isRequired: required.includes(name) })
    }
  }
  return fields
}
