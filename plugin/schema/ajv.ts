import type { Options, SchemaValidateFunction } from 'ajv'
import ajvFormats from 'ajv-formats'
import { Ajv2020, type ValidateFunction } from 'ajv/dist/2020.js'
import { isObject, type JsonObject } from '../protocol/json.js'
import { CODE_KEYWORD } from './libraries.js'
import { mapSubschemas, pointerStep } from './subschemas.js'
import { allowsTypeOf } from './unions.js'

/**
 * Ajv's own `uniqueItems` compares each object with every other, so a client could block the
 * process with one long list. This one looks each item up once.
 */
const hasUniqueItems: SchemaValidateFunction = (isRequired: boolean, items: unknown[]) => {
  if (!isRequired) return true
  const indexes = new Map<string, number>()
  for (const [index, item] of items.entries()) {
    const key = JSON.stringify(item, sortKeys)
    const earlier = indexes.get(key)
    if (earlier !== undefined) {
      const message = `must NOT have duplicate items (items ${earlier} and ${index} are identical)`
      hasUniqueItems.errors = [{ keyword: 'uniqueItems', message, params: {} }]
      return false
    }
    indexes.set(key, index)
  }
  return true
}

/** A replacer for `JSON.stringify`, with which equal values give equal text. */
export function sortKeys (_key: string, value: unknown): unknown {
  if (!isObject(value)) return value
  return Object.fromEntries(Object.keys(value).sort().map((key) => [key, value[key]]))
}

// Ajv checks the very schema that clients are shown, in the protocol's dialect. TypeBox's own
// compiler takes no plain JSON Schema, and fails every `format` that is not registered with it.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#json-schema-usage
function createAjv (options?: Options): Ajv2020 {
  const created = new Ajv2020({
    strict: false,
    // `JSON.parse` reads 1e999 as Infinity, which is not a number in JSON.
    strictNumbers: true,
    logger: false,
    ownProperties: true,
    // An error then carries its schema and its value, which `describe.ts` reads.
    verbose: true,
    ...options
  })
  ajvFormats.default(created).removeKeyword('uniqueItems').addKeyword({
    keyword: 'uniqueItems', type: 'array', schemaType: 'boolean', validate: hasUniqueItems
  })
  return created
}

/** Checks schemas against the meta-schema, and compiles no other. */
export const ajv = createAjv()

export interface NormalizedSchema {
  readonly root: JsonObject
  /** Gives the validator of the root, or of any schema inside it. */
  readonly validators: (part: JsonObject) => ValidateFunction
}

/** Runs the refinements of a marked part. Returns the message of one that fails. */
type Refine = (part: JsonObject, value: unknown) => string | undefined

/** Each part is compiled when it is first asked for, since only an error message needs most. */
export function validatorsOf (root: JsonObject, refine: Refine): NormalizedSchema['validators'] {
  const pointers = new Map<JsonObject, string>()
  const visit = (schema: JsonObject, pointer: string): void => {
    pointers.set(schema, pointer)
    // https://www.rfc-editor.org/rfc/rfc6901#section-6
    mapSubschemas(schema, (part, path) =>
      visit(part, [pointer, ...path.map(pointerStep).map(encodeURIComponent)].join('/')))
  }
  visit(root, '#')

  // An Ajv keeps all that it has compiled, so each schema has its own, which goes when it goes.
  let compiler: Ajv2020 | undefined
  const compiled = new Map<JsonObject, ValidateFunction>()
  return (part) => {
    let validate = compiled.get(part)
    if (validate === undefined) {
      compiler ??= createAjv({ meta: false, validateSchema: false })
        .addKeyword({ keyword: CODE_KEYWORD, post: true, validate: refining(refine) })
        .addSchema(root, 'root')
      validate = compiler.getSchema(`root${pointers.get(part)}`) as ValidateFunction
      compiled.set(part, validate)
    }
    return validate
  }
}

/** As a keyword, a refinement counts wherever it stands, also in the choice of a union's branch. */
function refining (refine: Refine): SchemaValidateFunction {
  const validate: SchemaValidateFunction = (_index, value: unknown, part = {}) => {
    // Inside a union, Ajv goes on to this keyword after it has found the type to be wrong.
    const message = allowsTypeOf(value, part) ? refine(part, value) : undefined
    if (message === undefined) return true
    validate.errors = [{ keyword: CODE_KEYWORD, message: `is not valid: ${message}`, params: {} }]
    return false
  }
  return validate
}
