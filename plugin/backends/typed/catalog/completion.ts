// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/completion

import type { Completer } from '../../../../types/catalog.js'
import type { Rule } from '../../../options/check.js'
import { InvalidDefinition } from '../../../options/errors.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { invalidParams, stringAt, stringsAt } from '../../../protocol/params.js'
import type { HandlerContext } from '../context.js'

const MAX_VALUES = 100

export type Completers = ReadonlyMap<string, Completer | undefined>

export const someCompleters: Rule = [
  (value) => isObject(value) && Object.values(value).every((it) => typeof it === 'function'),
  'an object of functions'
]

/** `names` are the arguments or variables that `owner` has. */
export function completersOf (
  owner: string, names: readonly string[], complete: Record<string, Completer | undefined> = {}
): Completers {
  const stray = Object.keys(complete).find((name) => !names.includes(name))
  if (stray === undefined) return new Map(Object.entries(complete))
  throw new InvalidDefinition(`${owner} has no "${stray}" to complete.`)
}

export function readCompletionRequest (params: JsonObject) {
  const ref = objectOrEmpty(params.ref)
  const argument = objectOrEmpty(params.argument)
  if (ref.type === 'ref/prompt') stringAt('ref/name', ref.name)
  else if (ref.type === 'ref/resource') stringAt('ref/uri', ref.uri)
  else throw invalidParams('params/ref/type must be one of "ref/prompt", "ref/resource"')
  return {
    ref,
    name: stringAt('argument/name', argument.name),
    prefix: stringAt('argument/value', argument.value),
    chosen: stringsAt('context/arguments', objectOrEmpty(params.context).arguments)
  }
}

export async function complete (
  completers: Completers | undefined, context: HandlerContext
): Promise<JsonObject> {
  const { name, prefix, chosen } = readCompletionRequest(context.params)
  const completer = completers?.get(name) ?? (() => [])
  const all: unknown = await completer(prefix, Object.assign(context, { arguments: chosen }))
  if (!Array.isArray(all) || all.some((value) => typeof value !== 'string')) {
    throw new Error('A completer must return a list of strings.')
  }
  const total = all.length
  return { completion: { values: all.slice(0, MAX_VALUES), total, hasMore: total > MAX_VALUES } }
}
