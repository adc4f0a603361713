import type { ErrorObject, ValidateFunction } from 'ajv'
import { InvalidDefinition } from '../options/errors.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { ajv, fillingValidator, validatorsOf } from './ajv.js'
import { Description } from './describe.js'
import { normalize, takesOnlyObjects } from './normalize.js'
import { isPlain } from './plain.js'
import type { SharedSchemas } from './references.js'
import { Stripper } from './strip.js'
import { mapValues } from './subschemas.js'

export interface CompiledSchema {
  /** The schema as clients get it: JSON Schema 2020-12 that stands alone. */
  json: JsonObject
  /** Takes parsed JSON. Returns a line that names the fields at fault, or `null` if it is valid. */
  check (value: unknown): string | null
  /** Takes parsed JSON. Returns a copy without the properties that the schema does not declare. */
  strip (value: unknown): unknown
}

/** What an entry's schemas depend on, beside its definition. */
export interface SchemaSettings {
  shared: SharedSchemas
  fillDefaults?: boolean
  stripOutput?: boolean
}

export interface CompileOptions {
  /** Names the schema in an error at boot, as in `the input of tool "add"`. */
  what: string
  /** Names the value in what `check` returns, as in `arguments`. */
  valueName: string
  shared: SharedSchemas
  /** Refuses a schema that takes anything but objects, and has its root say `type: 'object'`. */
  mustBeObject?: boolean
  /** For a schema that is made while a call runs. */
  isShortLived?: boolean
  /** Has `check` write the schema's defaults into the value. */
  fillDefaults?: boolean
}

/** Throws `InvalidDefinition`, with the error behind it as its `cause`. */
export function compile (schema: object, options: CompileOptions): CompiledSchema {
  const { what, valueName, shared, mustBeObject = false, fillDefaults = false } = options
  try {
    const json = normalize(schema, shared)
    if (mustBeObject && !takesOnlyObjects(json)) throw new Error('its type must be "object"')
    // TypeBox 0.34 gives an intersection of objects its type, and 1.x does not.
    if ((mustBeObject || 'allOf' in json) && takesOnlyObjects(json)) json.type = 'object'
    const validators = validatorsOf(json, options.isShortLived)
    // Compiling is most of a large server's boot. So it waits for the first check, unless only the
    // compiler would find a mistake, which must throw here.
    let validate: ValidateFunction | undefined
    if (fillDefaults) validate = fillingValidator(json)
    else if (options.isShortLived || !isPlain(json)) validate = validators(json)
    else ajv.validateSchema(json, true)
    const check: CompiledSchema['check'] = (value) => {
      validate ??= validators(json)
      if (validate(value)) return null
      const errors = validate.errors as ErrorObject[]
      return new Description(json, validators).of(value, errors, valueName)
    }
    const strip = (value: unknown): unknown => new Stripper(json, validators).strip(value, [json])
    return { json: fillDefaults ? withDefaultsOptional(json) : json, check, strip }
  } catch (cause) {
    const message = `${what} is not a usable JSON Schema: ${(cause as Error).message}`
    throw Object.assign(new InvalidDefinition(message), { cause })
  }
}

/** A property that is filled in is always there for the handler, but a client may leave it out. */
function withDefaultsOptional (schema: JsonObject): JsonObject {
  const { properties, required } = schema
  if (!isObject(properties)) return schema
  const isNeeded = (name: string): boolean => objectOrEmpty(properties[name]).default === undefined
  return {
    ...schema,
    properties: mapValues(properties, (it) => isObject(it) ? withDefaultsOptional(it) : it),
    required: (required as string[] | undefined)?.filter(isNeeded)
  }
}
