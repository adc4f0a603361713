import { KindGuard } from '@sinclair/typebox'
import { Ajv2020, type ErrorObject } from 'ajv/dist/2020.js'
import ajvFormats from 'ajv-formats'
import { describeErrors } from '../endpoint/validation.js'
import { InvalidDefinition } from '../options/errors.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

export interface Compiled {
  /** As clients get it. */
  json: JsonObject
  /** A line that names the fields at fault, or `null`. */
  check (value: unknown): string | null
}

// Ajv checks the very schema that clients are shown, in the protocol's dialect. TypeBox's own compiler takes no plain
// JSON Schema, and fails every `format` that has not been registered with it.
const ajv = ajvFormats.default(new Ajv2020({ strict: false, logger: false, ownProperties: true }))

/** `what` names the schema in an error at boot, and `root` names the value in an error to a client. */
export function compile (schema: object, what: string, root: string): Compiled {
  try {
    const json = JSON.parse(JSON.stringify(schema, modernTuples)) as JsonObject
    if (json.type !== 'object') throw new Error('its type must be "object"')
    // Forgetting the earlier schemas lets two of them use the same $id.
    const validate = ajv.removeSchema().compile(json)
    return { json, check: (value) => validate(value) ? null : describeErrors(root, validate.errors as ErrorObject[]) }
  } catch (error) {
    throw new InvalidDefinition(`${what} is not a usable JSON Schema 2020-12: ${(error as Error).message}`)
  }
}

/** TypeBox 0.34 writes tuples in draft 7. */
function modernTuples (_key: string, value: unknown): unknown {
  if (!KindGuard.IsTuple(value)) return value
  const { items, additionalItems, ...rest } = objectOrEmpty(value)
  return { ...rest, prefixItems: items }
}
