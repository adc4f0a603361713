import { isDeepStrictEqual } from 'node:util'
import type { ErrorObject } from 'ajv'
import { InvalidDefinition } from '../options/errors.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { toJson } from '../protocol/results.js'
import { ajv } from './ajv.js'
import { Decoder, encode, MarkedSchema } from './code.js'
import { DefaultFiller, defaultOf, withDefaultsOptional } from './defaults.js'
import { Description } from './describe.js'
import type { Direction, Parsed, SchemaCode } from './libraries.js'
import { normalize } from './normalize.js'
import type { SharedSchemas } from './references.js'
import { somePart } from './subschemas.js'
import { typeOf } from './unions.js'
import { Stripper } from './walk.js'

/**
 * A library may take what its JSON Schema does not, as when it trims a string first. But it makes
 * an issue of each wrong value, so it is asked about such input only up to this length of JSON.
 */
const MAX_DOUBTFUL_LENGTH = 64 * 1024
/**
 * Ajv compiles these with any value that the meta-schema allows. Others can still fail there, such
 * as a `pattern` that is no regular expression, or an empty `enum`.
 */
const PLAIN_KEYWORDS = new Set([
  '$schema', 'type', 'title', 'description', 'default', 'examples', 'format', 'const',
  'properties', 'required', 'additionalProperties', 'items', 'minItems', 'maxItems',
  'minLength', 'maxLength', 'minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum',
  'anyOf', 'oneOf', 'allOf'
])

/** What an entry's schemas depend on, beside its definition. */
export interface SchemaSettings {
  shared: SharedSchemas
  fillDefaults?: boolean
  stripOutput?: boolean
}

interface CompileOptions extends SchemaSettings {
  /** Names the schema in an error at boot, as in `the input of tool "add"`. */
  what: string
  /** Names the value in a problem, as in `arguments`. */
  valueName: string
  /** Default: `input`. */
  direction?: Direction
  /** Refuses a schema that takes anything but objects, and has its root say `type: 'object'`. */
  mustBeObject?: boolean
}

/** Throws `InvalidDefinition`, with the error behind it as its `cause`. */
export function compile (schema: object, options: CompileOptions): CompiledSchema {
  try {
    return new CompiledSchema(schema, options)
  } catch (cause) {
    const message = `${options.what} is not a usable JSON Schema: ${(cause as Error).message}`
    throw Object.assign(new InvalidDefinition(message), { cause })
  }
}

/** No method changes the value that it is given. What a schema's own code throws passes through. */
export class CompiledSchema {
  /** The schema as clients get it: JSON Schema 2020-12 that stands alone. */
  readonly json: JsonObject
  readonly #schema: MarkedSchema
  readonly #name: string
  /** The check of a Standard Schema that is the whole of this one. */
  readonly #parse: SchemaCode['parse']
  readonly #converts: boolean
  readonly #fills: boolean
  readonly #strips: boolean

  constructor (source: object, options: CompileOptions) {
    const { shared, direction = 'input', mustBeObject = false } = options
    const code: SchemaCode[] = []
    const root = normalize(source, shared, direction, code)
    const json = code.length === 0 ? root : normalize(source, shared, direction)
    const isOfObjects = typeOf(json, json) === 'object'
    if (mustBeObject && !isOfObjects) throw new Error('its type must be "object"')
    // TypeBox 0.34 gives an intersection of objects its type, and 1.x does not.
    if ((mustBeObject || 'allOf' in json) && isOfObjects) json.type = 'object'
    ajv.validateSchema(json, true)

    this.#schema = new MarkedSchema(root, code)
    this.#name = options.valueName
    this.#parse = this.#schema.codeOf(root).parse
    this.#converts = code.some(({ parse, decode }) => parse ?? decode)
    if (this.#converts) this.#schema.checkPlaces(direction)
    // A Standard Schema fills its own defaults, which may be new for each call.
    this.#fills = direction === 'input' && options.fillDefaults !== false && !this.#parse &&
      somePart(json, (part) => 'default' in part)
    this.#strips = options.stripOutput !== false
    const isFilled = ({ properties }: JsonObject, name: string): boolean =>
      defaultOf(objectOrEmpty(properties)[name], json) !== undefined
    this.json = this.#fills ? withDefaultsOptional(json, isFilled) : json
    // Compiling is most of a large server's boot. So it waits for the first check, unless only the
    // compiler would find a mistake, which must throw here.
    if (somePart(json, needsCompiler)) this.#schema.validators(root)
  }

  /** Takes parsed JSON. Returns a line that names the fields at fault, or `null` if it is valid. */
  check (value: unknown): string | null {
    const validate = this.#schema.validators(this.#schema.root)
    if (validate(value)) return null
    return new Description(this.#schema).of(value, validate.errors as ErrorObject[], this.#name)
  }

  /** Makes of what a client has sent what a handler gets. */
  read (sent: unknown): Parsed | Promise<Parsed> {
    if (this.#parse) return this.#readStandard(sent, this.#parse)
    const schema = this.#schema
    return schema.withVerdicts(() => {
      const value = this.#fills ? new DefaultFiller(schema).fill(sent, [schema.root]) : sent
      const problem = this.check(value)
      if (problem !== null) return { problem }
      return this.#converts ? new Decoder(schema).decode(value, sent, this.#name) : { value }
    })
  }

  /** Makes of what a handler has returned the JSON value that a client gets. */
  write (returned: unknown): Parsed | Promise<Parsed> {
    if (this.#parse) return this.#writeStandard(returned, this.#parse)
    const schema = this.#schema
    return schema.withVerdicts(() =>
      this.#asJson(this.#converts ? encode(returned, schema.root, schema) : returned))
  }

  async #readStandard (sent: unknown, parse: Parse): Promise<Parsed> {
    const problem = this.check(sent)
    if (problem === null) return parse(sent, this.#name)
    if (JSON.stringify(sent).length > MAX_DOUBTFUL_LENGTH) return { problem }
    const parsed = await parse(sent, this.#name)
    // This problem speaks in the terms of the schema that the client was shown.
    return parsed.problem === undefined ? parsed : { problem }
  }

  async #writeStandard (returned: unknown, parse: Parse): Promise<Parsed> {
    let parsed = await parse(returned, this.#name)
    if (parsed.problem !== undefined) {
      // The schema may describe the value's JSON, as a string does a Date.
      const json: unknown = JSON.parse(toJson(returned))
      if (!isDeepStrictEqual(json, returned)) parsed = await parse(json, this.#name)
    }
    return parsed.problem === undefined ? this.#asJson(parsed.value) : parsed
  }

  /** The client checks the JSON that it gets, where a Date is a string and NaN is null. */
  #asJson (returned: unknown): Parsed {
    const json: unknown = JSON.parse(toJson(returned))
    const value = this.#strips ? new Stripper(this.#schema).strip(json, [this.#schema.root]) : json
    const problem = this.check(value)
    return problem === null ? { value } : { problem }
  }
}

type Parse = NonNullable<SchemaCode['parse']>

function needsCompiler (part: JsonObject): boolean {
  return Object.entries(part).some(([keyword, value]) =>
    keyword === 'enum' ? (value as unknown[]).length === 0 : !PLAIN_KEYWORDS.has(keyword))
}
