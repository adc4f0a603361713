import { z } from 'zod'

const rowsOf = (row) => z.object({ rows: z.array(row) })
const person = z.object({ name: z.string(), age: z.number(), email: z.email() })

function checkLinks (rows, links, context) {
  const ids = new Set(rows.map(({ id }) => id))
  for (const [index, id] of links.entries()) {
    if (!ids.has(id)) context.addIssue({ code: 'custom', path: [index], message: 'No such row' })
  }
}

/** Input schemas for large arguments, by the name of their tool. */
export const SCHEMAS = {
  people: rowsOf(person),
  emails: rowsOf(z.email().min(5)),
  record: z.object({ rows: z.record(z.string(), person) }),
  union: rowsOf(z.union([person, z.object({ id: z.number() }), z.string()])),
  nested: rowsOf(z.array(person)),
  refined: rowsOf(z.number().refine((value) => value > 0, 'Not positive')),
  tuple: z.object({ rows: z.tuple([z.array(person), z.string()]) }),
  converted: rowsOf(z.object({
    n: z.coerce.number(),
    unit: z.string().default('m'),
    tag: z.string().transform((tag) => tag.toUpperCase())
  })),
  linked: rowsOf(z.object({ id: z.number(), next: z.number() })).superRefine(({ rows }, context) =>
    checkLinks(rows, rows.map(({ next }) => next), context)),
  graph: z.object({ rows: z.array(z.object({ id: z.number() })), links: z.array(z.number()) })
    .superRefine(({ rows, links }, context) => checkLinks(rows, links, context)),
  defaulted: z.object({
    rows: z.array(z.object({ id: z.number() })).default([]),
    links: z.array(z.number()).default([])
  }).superRefine(({ rows, links }, context) => checkLinks(rows, links, context))
}
