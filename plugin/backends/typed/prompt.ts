// https://modelcontextprotocol.io/specification/2026-07-28/server/prompts

import type { PromptDefinition } from '../../../types/catalog.js'
import type { Era } from '../../../types/classify.js'
import type { ObjectSchema } from '../../../types/handler.js'
import { aList, anObject, aString, checkOptions, type Rule } from '../../options/check.js'
import { InvalidDefinition } from '../../options/errors.js'
import { INVALID_PARAMS } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { stringsAt } from '../../protocol/params.js'
import { andThen } from '../../protocol/attempt.js'
import { ACCESS_RULES } from './catalog/access.js'
import { type Completers, completersOf, someCompleters } from './catalog/completion.js'
import type { HandlerContext } from './context.js'
import { afterToJson } from './results.js'
import { compile, type CompiledSchema, type SchemaSettings } from '../../schema/compile.js'
import { allowsTypeOf, branchesOf } from '../../schema/unions.js'
import type { AnyHandler } from './tool.js'

export type AnyPromptDefinition = PromptDefinition<ObjectSchema, string>

const DEFINITION_RULES: Record<string, Rule> = {
  title: aString,
  description: aString,
  input: anObject,
  complete: someCompleters,
  icons: aList,
  _meta: anObject,
  ...ACCESS_RULES
}

/** One prompt: it checks the arguments, runs the handler, and makes messages of a string. */
export class Prompt {
  /** Its entry in `prompts/list`. */
  readonly listings: Record<Era, JsonObject>
  readonly completers: Completers
  readonly #input: CompiledSchema

  constructor (
    name: string, definition: AnyPromptDefinition, private readonly handler: AnyHandler,
    { shared, fillDefaults }: SchemaSettings
  ) {
    const owner = `prompt "${name}"`
    checkOptions(owner, definition, DEFINITION_RULES)
    const { input = { type: 'object' }, complete, visible, scopes, config, ...rest } = definition
    const what = `the input of ${owner}`
    this.#input =
      compile(input, { what, valueName: 'arguments', shared, fillDefaults, mustBeObject: true })
    const listed = argumentsOf(this.#input.json, what)
    this.completers = completersOf(owner, listed.map(({ name }) => name), complete)
    const listing = { name, ...rest, arguments: listed }
    this.listings = { modern: listing, handshake: listing }
  }

  get (context: HandlerContext): unknown {
    const args = stringsAt('arguments', context.params.arguments)
    return andThen(this.#input.read(args), (parsed) => {
      if (parsed.problem !== undefined) {
        throw new JsonRpcError(INVALID_PARAMS, `Invalid arguments: ${parsed.problem}`)
      }
      return andThen(this.handler(parsed.value, context), toResult)
    })
  }
}

/** The protocol lists a prompt's arguments by name, and sends each as a string. */
function argumentsOf (input: JsonObject, what: string): Array<JsonObject & { name: string }> {
  if (['allOf', 'anyOf', 'oneOf', '$ref'].some((keyword) => keyword in input)) {
    throw new InvalidDefinition(`${what} must be one object, with its arguments in "properties".`)
  }
  const required = [input.required].flat()
  return Object.entries(objectOrEmpty(input.properties)).map(([name, schema]) => {
    if (!branchesOf(schema, input).some((branch) => allowsTypeOf('', branch))) {
      throw new InvalidDefinition(`"${name}" in ${what} must be a string.`)
    }
    const { title, description } = objectOrEmpty(schema)
    return { name, title, description, required: required.includes(name) }
  })
}

function toResult (returned: unknown): JsonObject {
  if (typeof returned === 'string') {
    return { messages: [{ role: 'user', content: { type: 'text', text: returned } }] }
  }
  const result = objectOrEmpty(afterToJson(returned))
  if (result.resultType === 'input_required' || Array.isArray(result.messages)) return result
  throw new Error('A prompt must return a string, or an object with messages.')
}
