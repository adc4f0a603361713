/** A TypeBox schema, by shape: `import` and `require` give TypeBox's own `TSchema` different identities. */
export interface TypeBoxSchema { static: unknown, params: unknown[] }

/** The type of the values that a TypeBox schema describes, and `Otherwise` for any other schema. */
export type Infer<Schema, Otherwise> = Schema extends TypeBoxSchema ? (Schema & { params: [] })['static'] : Otherwise
