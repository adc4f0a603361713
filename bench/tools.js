import { fileURLToPath } from 'node:url'

// The tools that every contender serves. Each has a schema of its own, and `add` is the last.
export const info = { name: 'calc', version: '1.0.0' }
export const add = ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] })

/** Gives `[name, schema]` for each tool. The two functions write a schema in the contender's library. */
function toolsOf (count = 1, number, object) {
  return Array.from({ length: count }, (_, index) => index === count - 1
    ? ['add', object({ a: number(), b: number() })]
    : [`tool_${index}`, object({ a: number(), [`b_${index}`]: number() })])
}

export const typeBoxTools = (Type, count) => toolsOf(count, Type.Number, Type.Object)
export const zodTools = (z, count) => toolsOf(count, z.number, z.object)

export const PROGRAM = fileURLToPath(new URL('program.js', import.meta.url))
