import { KindGuard } from '@sinclair/typebox'
import { Ajv2020, type ErrorObject } from 'ajv/dist/2020.js'
import ajvFormats from 'ajv-formats'
import { describeErrors } from '../endpoint/validation.js'
import { InvalidDefinition } from '../options/errors.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

export interface CompiledSchema {
  /** The schema as clients get it. */
  json: JsonObject
  /** Returns a line that names the fields at fault, or `null` for a valid value. */
  check (value: unknown): string | null
}

// Ajv checks the very schema that clients are shown, in the protocol's dialect. TypeBox's own
// compiler takes no plain JSON Schema, and fails every `format` that is not registered with it.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#json-schema-usage
const ajv = ajvFormats.default(new Ajv2020({ strict: false, logger: false, ownProperties: true }))

/** `what` names the schema in an error at boot. `root` names the value in a client's error. */
export function compile (schema: object, what: string, root: string): CompiledSchema {
  try {
    const json = JSON.parse(JSON.stringify(schema, convertTuple)) as JsonObject
    if (json.type !== 'object') throw new Error('its type must be "object"')
    // Forgetting the earlier schemas lets two of them use the same $id.
    const validate = ajv.removeSchema().compile(json)
    const check: CompiledSchema['check'] = (value) =>
      validate(value) ? null : describeErrors(root, validate.errors as ErrorObject[])
    return { json, check }
  } catch (error) {
    const { message } = error as Error
    throw new InvalidDefinition(`${what} is not a usable JSON Schema 2020-12: ${message}`)
  }
}

/** TypeBox 0.34 writes a tuple as draft 7 does. In 2020-12 its `items` are `prefixItems`. */
function convertTuple (_key: string, value: unknown): unknown {
  if (!KindGuard.IsTuple(value)) return value
  const { items, additionalItems, ...rest } = objectOrEmpty(value)
  return { ...rest, prefixItems: items }
}
