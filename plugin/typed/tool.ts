import type { Handler, ObjectSchema, ToolDefinition } from '../../types/typed.js'
import { anObject, aString, checkOptions, type Rule } from '../options/check.js'
import { INVALID_PARAMS } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject } from '../protocol/json.js'
import { toolFailure } from '../session/explain-error.js'
import { attempt } from './attempt.js'
import type { HandlerContext } from './context.js'
import { checkParamHeaders, findParamHeaders, type ParamHeader } from './param-headers.js'
import { compile, type CompiledSchema } from './schema.js'

// What a schema says of a handler's types matters only to the user's compiler.
export type AnyHandler = Handler<unknown, unknown>
export type AnyToolDefinition = ToolDefinition<ObjectSchema, ObjectSchema>

const DEFINITION_RULES: Record<string, Rule> = {
  title: aString,
  description: aString,
  input: anObject,
  output: anObject,
  annotations: anObject,
  icons: [Array.isArray, 'a list'],
  _meta: anObject
}

/** One tool: it checks a call's arguments, runs the handler, and checks the result. */
export class Tool {
  /** Its entry in `tools/list`. */
  readonly listing: JsonObject
  readonly #input: CompiledSchema
  readonly #output: CompiledSchema | undefined
  readonly #paramHeaders: ParamHeader[]

  constructor (name: string, definition: AnyToolDefinition, private readonly handler: AnyHandler) {
    checkOptions(`tool "${name}"`, definition, DEFINITION_RULES)
    const { input = { type: 'object', properties: {} }, output, ...rest } = definition
    this.#input = compile(input, `the input of tool "${name}"`, 'arguments')
    this.#output = output && compile(output, `the output of tool "${name}"`, 'structuredContent')
    this.#paramHeaders = findParamHeaders(this.#input.json, name)
    this.listing = {
      name, ...rest, inputSchema: this.#input.json, outputSchema: this.#output?.json
    }
  }

  call (context: HandlerContext): unknown {
    const args = context.params.arguments ?? {}
    if (!isObject(args)) {
      throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/arguments must be object')
    }
    if (context.era === 'modern') {
      checkParamHeaders(this.#paramHeaders, args, context.request.headers)
    }
    const problem = this.#input.check(args)
    if (problem !== null) {
      // Since 2025-11-25 this is a result, so that the model sees it and can try again.
      // https://modelcontextprotocol.io/specification/2026-07-28/server/tools#error-handling
      if (context.revision >= '2025-11-25') return toolFailure(`Invalid arguments: ${problem}`)
      throw new JsonRpcError(INVALID_PARAMS, `Invalid arguments: ${problem}`)
    }
    return attempt(
      () => this.handler(args, context),
      (result) => this.#complete(result),
      (error) => {
        if (error instanceof JsonRpcError) throw error
        return toolFailure(context.call.explain(error))
      }
    )
  }

  #complete (result: unknown): JsonObject {
    if (!isObject(result)) throw new Error('A tool must return an object.')
    if (result.resultType === 'input_required') return result
    const problem = result.isError === true ? null : this.#output?.check(result.structuredContent)
    if (problem) throw new Error(`A tool's result does not fit its output schema: ${problem}`)
    if (Array.isArray(result.content)) return result
    if (result.structuredContent === undefined) {
      throw new Error('A tool must return content or structuredContent.')
    }
    // Clients from before structured content read only `content`, so it repeats the value as text.
    // https://modelcontextprotocol.io/specification/2026-07-28/server/tools#structured-content
    const text = JSON.stringify(result.structuredContent)
    return { ...result, content: [{ type: 'text', text }] }
  }
}
