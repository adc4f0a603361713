import type { ErrorObject } from 'ajv'
import { InvalidDefinition } from '../../options/errors.js'
import type { JsonObject } from '../../protocol/json.js'
import { validatorsOf } from './ajv.js'
import { Description } from './describe.js'
import { normalize, takesOnlyObjects } from './normalize.js'
import type { SharedSchemas } from './references.js'

export interface CompiledSchema {
  /** The schema as clients get it: JSON Schema 2020-12 that stands alone. */
  json: JsonObject
  /** Takes parsed JSON. Returns a line that names the fields at fault, or `null` if it is valid. */
  check (value: unknown): string | null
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
}

/** Throws `InvalidDefinition`, with the error behind it as its `cause`. */
export function compile (schema: object, options: CompileOptions): CompiledSchema {
  const { what, valueName, shared, mustBeObject = false } = options
  try {
    const json = normalize(schema, shared)
    if (mustBeObject && !takesOnlyObjects(json)) throw new Error('its type must be "object"')
    // TypeBox 0.34 gives an intersection of objects its type, and 1.x does not.
    if ((mustBeObject || 'allOf' in json) && takesOnlyObjects(json)) json.type = 'object'
    const validators = validatorsOf(json, options.isShortLived)
    const validate = validators(json)
    const check: CompiledSchema['check'] = (value) => validate(value)
      ? null
      : new Description(json, validators).of(value, validate.errors as ErrorObject[], valueName)
    return { json, check }
  } catch (cause) {
    const message = `${what} is not a usable JSON Schema: ${(cause as Error).message}`
    throw Object.assign(new InvalidDefinition(message), { cause })
  }
}
