import type { Handler, ObjectSchema, ToolDefinition } from '../../types/typed.js'
import { anObject, aString, checkOptions, type Rule } from '../options/check.js'
import { INVALID_PARAMS } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject } from '../protocol/json.js'
import { toolFailure } from '../session/explain-error.js'
import { attempt } from './attempt.js'
import type { HandlerContext } from './context.js'
import { checkParamHeaders, findParamHeaders, type ParamHeader } from './param-headers.js'
import { compile, type Compiled } from './schema.js'

const DEFINITION: Record<string, Rule> = {
  title: aString,
  description: aString,
  input: anObject,
  output: anObject,
  annotations: anObject,
  icons: [Array.isArray, 'a list'],
  _meta: anObject
}

export class Tool {
  /** Its entry in `tools/list`. */
  readonly listing: JsonObject
  readonly #input: Compiled
  readonly #output: Compiled | undefined
  readonly #paramHeaders: ParamHeader[]

  constructor (name: string, definition: ToolDefinition<ObjectSchema, ObjectSchema>, private readonly handler: Handler<unknown, unknown>) {
    checkOptions(`tool "${name}"`, definition, DEFINITION)
    const { input = { type: 'object', properties: {} }, output, ...rest } = definition
    this.#input = compile(input, `the input of tool "${name}"`, 'arguments')
    this.#output = output && compile(output, `the output of tool "${name}"`, 'structuredContent')
    this.#paramHeaders = findParamHeaders(this.#input.json, name)
    this.listing = { name, ...rest, inputSchema: this.#input.json, outputSchema: this.#output?.json }
  }

  call (context: HandlerContext): unknown {
    const args = context.params.arguments ?? {}
    if (!isObject(args)) throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/arguments must be object')
    if (context.era === 'modern') checkParamHeaders(this.#paramHeaders, args, context.request.headers)
    const problem = this.#input.check(args)
    if (problem !== null) {
      // Since 2025-11-25 this is a result, so that the model sees it and can try again.
      if (context.revision >= '2025-11-25') return toolFailure(`Invalid arguments: ${problem}`)
      throw new JsonRpcError(INVALID_PARAMS, `Invalid arguments: ${problem}`)
    }
    return attempt(() => this.handler(args, context), (result) => this.#complete(result), (error) => {
      if (error instanceof JsonRpcError) throw error
      return toolFailure(context.call.explain(error))
    })
  }

  #complete (result: unknown): JsonObject {
    if (!isObject(result)) throw new Error('A tool must return an object.')
    if (result.resultType === 'input_required') return result
    const problem = result.isError === true ? null : this.#output?.check(result.structuredContent)
    if (problem) throw new Error(`A tool's result does not fit its output schema: ${problem}`)
    if (Array.isArray(result.content)) return result
    if (result.structuredContent === undefined) throw new Error('A tool must return content or structuredContent.')
    // For clients from before structured content.
    return { ...result, content: [{ type: 'text', text: JSON.stringify(result.structuredContent) }] }
  }
}
