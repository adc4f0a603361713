/**
 * A schema of TypeBox 0.34, recognised by its shape. TypeBox's own `TSchema` is one type under
 * `import` and another under `require`, so it would not match the schemas of a CommonJS app.
 */
export interface TypeBoxSchema { static: unknown, params: unknown[] }

/** A schema of `typebox` 1.x, recognised by its shape. */
export type TypeBox1Schema = { '~kind': string } | { '~unsafe': unknown }

// Only an app that has `typebox` 1.x can reach this type, and others need not install it. The
// directive is a doc comment because no other kind is copied into the declaration file.
/** @ts-ignore */
type TypeBox1Static<Schema extends TypeBox1Schema> = import('typebox').Static<Schema>

/** The type of the values that a TypeBox schema describes; `Otherwise` for any other schema. */
export type Infer<Schema, Otherwise> =
  Schema extends TypeBoxSchema ? (Schema & { params: [] })['static']
    : Schema extends TypeBox1Schema ? TypeBox1Static<Schema> : Otherwise
