// The schemas of libraries such as Zod. Read as JSON, their insides would pass for a JSON Schema
// that checks nothing.
// https://standardschema.dev/json-schema

import { isPlainObject } from '../protocol/json.js'

interface StandardSchema {
  '~standard': { jsonSchema?: { input (options: object): object } }
}

/** The schema of a validation library that cannot give JSON Schema. */
export class UnreadableSchema extends Error {}

/** The JSON Schema that Zod makes has the same mark, but hidden on a plain object. */
function isLibrarySchema (value: unknown): value is StandardSchema {
  if (Object(value) !== value || !('~standard' in (value as object))) return false
  return !isPlainObject(value as object) || Object.keys(value as object).includes('~standard')
}

/** A replacer for `JSON.stringify`, which has each library write its schemas as JSON Schema. */
export function convertLibrarySchemas (_key: string, value: unknown): unknown {
  if (!isLibrarySchema(value)) return value
  const converter = value['~standard'].jsonSchema
  if (converter === undefined) {
    throw new UnreadableSchema('it is neither JSON Schema nor Standard JSON Schema, which Zod ' +
      'has from 4.2 on')
  }
  // The JSON on the wire is a schema's input in both directions, since a result is encoded.
  const libraryOptions = { unrepresentable: 'any' }
  // With an `$id`, its own references keep their meaning inside another schema.
  return { $id: 'converted', ...converter.input({ target: 'draft-2020-12', libraryOptions }) }
}
