// Runs the rules of `config.mcp.input` that its JSON Schema does not have, such as Zod's `refine`.
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { compile } from '../schema/compile.js'
import type { SharedSchemas } from '../schema/references.js'
import { CallRefused } from './refusal.js'
import { hasOwnChecks, zodFields } from './zod.js'

export type ReadArguments = (args: JsonObject) => Promise<JsonObject>

/**
 * A field that `input` has taken from one of the route's schemas, as with `body.pick()`, is sent as
 * it came, since the route would transform it again. If that is all of them, nothing needs to run.
 */
export function readerOf (
  input: object, routeSchema: JsonObject, shared: SharedSchemas
): ReadArguments | undefined {
  const parts = [routeSchema.params, routeSchema.querystring, routeSchema.body]
  const ofRoute = new Set([...parts, ...parts.flatMap((it) => [...zodFields(it)?.values() ?? []])])
  if (ofRoute.has(input)) return undefined
  const fields = [...zodFields(input) ?? []]
  const borrowed = fields.filter(([, field]) => ofRoute.has(field)).map(([name]) => name)
  const isAllBorrowed = borrowed.length > 0 && borrowed.length === fields.length
  if (isAllBorrowed && !hasOwnChecks(input)) return undefined

  const schema = compile(input, {
    what: 'its input', valueName: 'arguments', shared, fillDefaults: false
  })
  return async (args) => {
    const parsed = await schema.read(args)
    if (parsed.problem !== undefined) throw new CallRefused(`Invalid arguments: ${parsed.problem}`)
    const asSent = Object.fromEntries(borrowed.map((name) => [name, args[name]]))
    // A transform may have made a Date, and a request carries only JSON.
    return JSON.parse(JSON.stringify({ ...objectOrEmpty(parsed.value), ...asSent }))
  }
}
