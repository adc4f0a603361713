/**
 * A TypeBox schema, recognised by its shape. TypeBox's own `TSchema` is one type under `import` and
 * another under `require`, so it would not match the schemas of a CommonJS app.
 */
export interface TypeBoxSchema { static: unknown, params: unknown[] }

/** The type of the values that a TypeBox schema describes; `Otherwise` for any other schema. */
export type Infer<Schema, Otherwise> =
  Schema extends TypeBoxSchema ? (Schema & { params: [] })['static'] : Otherwise
