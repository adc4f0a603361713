import type { StaticDecode, TSchema } from '@sinclair/typebox'
import type * as CommonJs from '@sinclair/typebox' with { 'resolution-mode': 'require' }

/**
 * A schema of TypeBox 0.34, recognised by its shape. TypeBox's own `TSchema` is one type under
 * `import` and another under `require`, so it would not match the schemas of a CommonJS app.
 */
export interface TypeBoxSchema { static: unknown, params: unknown[] }

/** The schemas of `require` are known to TypeBox's types for `require` alone. */
type TypeBoxDecoded<Schema> = Schema extends TSchema ? StaticDecode<Schema>
  : Schema extends CommonJs.TSchema ? CommonJs.StaticDecode<Schema>
    : (Schema & TypeBoxSchema & { params: [] })['static']

/** A schema of `typebox` 1.x, recognised by its shape. */
export type TypeBox1Schema = { '~kind': string } | { '~unsafe': unknown }

// Only an app that has `typebox` 1.x can reach this type, and others need not install it. The
// directive is a doc comment because no other kind is copied into the declaration file.
/** @ts-ignore */
type TypeBox1Decoded<Schema extends TypeBox1Schema> = import('typebox').StaticDecode<Schema>

/** A schema of Zod, or of another library with https://standardschema.dev and JSON Schema. */
export interface StandardSchema<Input = unknown, Output = unknown> {
  readonly '~standard': {
    readonly types?: { readonly input: Input, readonly output: Output } | undefined
    readonly jsonSchema: unknown
  }
}

/** What a schema makes of a client's value; `Otherwise` for plain JSON Schema. */
export type Infer<Schema, Otherwise> =
  Schema extends StandardSchema<unknown, infer Output> ? Output
    : Schema extends TypeBoxSchema ? TypeBoxDecoded<Schema>
      : Schema extends TypeBox1Schema ? TypeBox1Decoded<Schema> : Otherwise

/** What a handler returns for an output schema. A Standard Schema runs forwards on it. */
export type InferReturned<Schema, Otherwise> =
  Schema extends StandardSchema<infer Input> ? Input : Infer<Schema, Otherwise>
