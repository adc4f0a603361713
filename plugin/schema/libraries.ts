// What a schema library knows beyond JSON Schema: refinements, transforms and codecs.
// https://standardschema.dev

import { clip, isPlainObject, isThenable, type JsonObject } from '../protocol/json.js'
import { pointerStep } from './subschemas.js'

/** Marks a part of a schema that has code of its own, with that code's index in a list. */
export const CODE_KEYWORD = 'fastify-mcp-era:code'
const MAX_ISSUES = 5
const MAX_MESSAGE_LENGTH = 300

/** A value as its schema gives it, or a line that names the fields at fault. */
export type Parsed = { value: unknown, problem?: undefined } | { problem: string }
/** Whether a schema describes what a client sends, or what it gets. */
export type Direction = 'input' | 'output'
type Convert = (value: unknown) => unknown

export interface SchemaCode {
  /** TypeBox's refinements. Returns the message of the first that fails. */
  refine?: (value: unknown) => string | undefined
  /** TypeBox's codecs and transforms. */
  decode?: Convert
  encode?: Convert
  /** The whole check of a Standard Schema, which covers all that is below it. */
  parse?: (value: unknown, path: string) => Promise<Parsed>
}

interface Issue { message: string, path?: Array<PropertyKey | { key: PropertyKey }> }
interface StandardResult { value?: unknown, issues?: Issue[] }

interface StandardSchema {
  '~standard': {
    vendor: string
    validate? (value: unknown): StandardResult | Promise<StandardResult>
    jsonSchema?: Record<Direction, (options: object) => object>
  }
  safeParseAsync? (value: unknown): Promise<{ data?: unknown, error?: { issues: Issue[] } }>
}

const TRANSFORM: unique symbol = Symbol.for('TypeBox.Transform')

interface TypeBoxSchema {
  '~refine'?: Array<{ check: Convert, error?: (value: unknown) => string, message?: string }>
  '~codec'?: { decode: Convert, encode: Convert }
  [TRANSFORM]?: { Decode: Convert, Encode: Convert }
}

/** The schema of a validation library that cannot give JSON Schema. */
export class UnreadableSchema extends Error {}

/** Copies a schema as plain JSON. With `code`, it collects the parts' code there and marks them. */
export function toJsonSchema (
  schema: unknown, direction: Direction, code?: SchemaCode[]
): JsonObject {
  const marked = (part: object, own: SchemaCode): object =>
    code === undefined ? part : { ...part, [CODE_KEYWORD]: code.push(own) - 1 }

  return JSON.parse(JSON.stringify(schema, function (this: JsonObject, key, value: unknown) {
    // `value` has been through `toJSON`, by which some libraries give their insides.
    const part = this[key]
    if (isStandardSchema(part)) return marked(convert(part, direction), standardCode(part))
    const own = typeBoxCode(Object(part) as TypeBoxSchema)
    return own === undefined ? value : marked(value as object, own)
  })) as JsonObject
}

/** The JSON Schema that Zod makes has the same mark, but hidden on a plain object. */
function isStandardSchema (value: unknown): value is StandardSchema {
  if (Object(value) !== value || !('~standard' in (value as object))) return false
  return !isPlainObject(value as object) || Object.keys(value as object).includes('~standard')
}

function convert (schema: StandardSchema, direction: Direction): object {
  const converter = schema['~standard'].jsonSchema
  // Read as JSON, its insides would pass for a JSON Schema that checks nothing.
  if (converter === undefined) {
    throw new UnreadableSchema('it is neither JSON Schema nor Standard JSON Schema, which Zod ' +
      'has from 4.2 on')
  }
  const options = { target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } }
  // With an `$id`, its own references keep their meaning inside another schema.
  return { $id: 'converted', ...converter[direction](options) }
}

function standardCode (schema: StandardSchema): SchemaCode {
  const standard = schema['~standard']
  if (standard.validate === undefined) return {}
  const validate = async (value: unknown): Promise<StandardResult | undefined> => {
    if (standard.vendor !== 'zod' || !schema.safeParseAsync) return standard.validate?.(value)
    // Zod's `validate` starts again when it meets an async rule, so each rule would run twice.
    const { data, error } = await schema.safeParseAsync(value)
    return { value: data, issues: error?.issues }
  }
  return {
    async parse (given, path) {
      const { value, issues } = await validate(given) as StandardResult
      if (issues === undefined) return { value }
      return { problem: issues.slice(0, MAX_ISSUES).map((it) => describe(it, path)).join('; ') }
    }
  }
}

function describe ({ message, path = [] }: Issue, base: string): string {
  const keys = path.map((step) => pointerStep(String(typeof step === 'object' ? step.key : step)))
  return `${clip([base, ...keys].join('/'))}: ${clip(message, MAX_MESSAGE_LENGTH)}`
}

function typeBoxCode (schema: TypeBoxSchema): SchemaCode | undefined {
  const { '~refine': refinements, '~codec': codec, [TRANSFORM]: transform } = schema
  if (!refinements && !codec && !transform) return undefined
  // A promise would pass for a yes.
  const noAsync = 'a TypeBox refinement cannot be async'
  if (refinements?.some(({ check }) => check.constructor.name === 'AsyncFunction')) {
    throw new Error(noAsync)
  }
  return {
    decode: codec?.decode ?? transform?.Decode,
    encode: codec?.encode ?? transform?.Encode,
    refine: refinements && ((value) => {
      for (const { check, error, message } of refinements) {
        const passes = check(value)
        if (isThenable(passes)) throw new Error(noAsync)
        if (!passes) return String(error?.(value) ?? message)
      }
    })
  }
}
