import type { Era } from '../../../types/classify.js'
import type { Handler, ObjectSchema } from '../../../types/handler.js'
import type { Schema, ToolDefinition } from '../../../types/typed.js'
import { Refused } from '../../endpoint/refuse.js'
import {
  aBoolean, aFunction, aList, anObject, aString, checkOptions, type Rule
} from '../../options/check.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { isObject, type JsonObject } from '../../protocol/json.js'
import { invalidArguments, invalidParams } from '../../protocol/params.js'
import { toJson } from '../../protocol/results.js'
import {
  checkParamHeaders, findParamHeaders, type ParamHeader
} from '../../call/param-headers.js'
import { toolFailure } from '../../call/result.js'
import { andThen, attempt } from '../../protocol/attempt.js'
import { ACCESS_RULES } from './catalog/access.js'
import { confirmed, prepared, type Step } from './confirm.js'
import type { HandlerContext } from './context.js'
import { wrapOutputSchema } from '../../eras/older-revisions.js'
import { afterToJson, FixedResult } from './results.js'
import { compile, type CompiledSchema, type SchemaSettings } from '../../schema/compile.js'
import { becomesTask, startTask } from './tasks.js'

// What a schema says of a handler's types matters only to the user's compiler.
export type AnyHandler = Handler<unknown, unknown>
export type AnyToolDefinition = ToolDefinition<ObjectSchema, Schema>

const DEFINITION_RULES: Record<string, Rule> = {
  title: aString,
  description: aString,
  input: anObject,
  output: anObject,
  fillDefaults: aBoolean,
  stripOutput: aBoolean,
  annotations: anObject,
  icons: aList,
  _meta: anObject,
  confirm: [(value) => ['string', 'function'].includes(typeof value), 'a string or a function'],
  prepare: aFunction,
  task: [
    (value) => typeof value === 'boolean' || value === 'required', 'true, false or "required"'
  ],
  ...ACCESS_RULES
}

/** One tool: it checks a call's arguments, runs the handler, and checks the result. */
export class Tool {
  /** Its entry in `tools/list`. */
  readonly listings: Record<Era, JsonObject>
  readonly #handler: Step<JsonObject>
  /** `start` takes the handler's place in a call that becomes a task. */
  readonly #task: { mode: true | 'required', start: Step<JsonObject> } | undefined
  readonly #input: CompiledSchema
  readonly #output: CompiledSchema | undefined
  /** Whether the handshake era gets the output schema and its values inside `{ result }`. */
  readonly #wrapsOutput: boolean
  readonly #paramHeaders: ParamHeader[]

  constructor (
    name: string, definition: AnyToolDefinition, handler: AnyHandler, settings: SchemaSettings
  ) {
    checkOptions(`tool "${name}"`, definition, DEFINITION_RULES)
    const { visible, scopes, config, confirm, prepare, task, ...listed } = definition
    const afterQuestions = (last: Step): Step<JsonObject> => {
      const rest = prepare === undefined ? last : prepared(prepare, last)
      return confirm === undefined ? rest : confirmed(confirm, rest)
    }
    this.#handler = afterQuestions(handler)
    if (task) {
      const start: Step = (given, context) =>
        startTask(context, (inTask) => this.#run(handler, given, inTask))
      this.#task = { mode: task, start: afterQuestions(start) }
    }
    const { shared } = settings
    const {
      input = { type: 'object', properties: {} }, fillDefaults = settings.fillDefaults,
      output, stripOutput = settings.stripOutput, ...rest
    } = listed
    this.#input = compile(input, {
      what: `the input of tool "${name}"`,
      valueName: 'arguments',
      shared,
      fillDefaults,
      mustBeObject: true
    })
    this.#output = output && compile(output, {
      what: `the output of tool "${name}"`,
      valueName: 'structuredContent',
      direction: 'output',
      shared,
      stripOutput
    })
    this.#paramHeaders = findParamHeaders(this.#input.json, name)

    const outputSchema = this.#output?.json
    const wrapped = outputSchema && outputSchema.type !== 'object' && wrapOutputSchema(outputSchema)
    this.#wrapsOutput = Boolean(wrapped)
    const modern = { name, ...rest, inputSchema: this.#input.json, outputSchema }
    this.listings = { modern, handshake: wrapped ? { ...modern, outputSchema: wrapped } : modern }
  }

  call (context: HandlerContext): unknown {
    const args = context.params.arguments ?? {}
    if (!isObject(args)) throw invalidParams('params/arguments must be object')
    // The headers repeat what the client sent, whatever a middleware has made of it.
    const { original, name } = context.call
    if (context.era === 'modern' && original.name === name) {
      checkParamHeaders(this.#paramHeaders, original.params.arguments, context.request.headers)
    }
    return explained(context, () => andThen(this.#input.read(args), (parsed) => {
      if (parsed.problem === undefined) return this.#start(parsed.value as JsonObject, context)
      return invalidArguments(parsed.problem, context.revision)
    }))
  }

  #start (args: JsonObject, context: HandlerContext): unknown {
    const task = this.#task
    if (task && becomesTask(task.mode, context)) return task.start(args, context)
    return this.#run(this.#handler, args, context)
  }

  #run<Input> (step: Step<Input>, input: Input, context: HandlerContext): unknown {
    return explained(context, () =>
      andThen(step(input, context), (result) => this.#complete(result, context.era)))
  }

  #complete (returned: unknown, era: Era): unknown {
    if (returned instanceof FixedResult) return returned
    const result = typeof returned === 'string'
      ? { content: [{ type: 'text', text: returned }] }
      : afterToJson(returned)
    if (!isObject(result)) throw new Error('A tool must return an object or a string.')
    if (result.resultType === 'input_required') return result
    if (result.resultType === 'task') throw new Error('To make a task, give the tool "task".')
    if (this.#output === undefined || result.isError === true) return this.#forEra(result, era)
    return andThen(this.#output.write(result.structuredContent), (parsed) => {
      if (parsed.problem !== undefined) {
        throw new Error(`A tool's result does not fit its output schema: ${parsed.problem}`)
      }
      return this.#forEra({ ...result, structuredContent: parsed.value }, era)
    })
  }

  #forEra (result: JsonObject, era: Era): JsonObject {
    let { content, structuredContent } = result
    // Clients from before structured content read only `content`, so it repeats the value as text.
    // https://modelcontextprotocol.io/specification/2026-07-28/server/tools#structured-content
    if (!Array.isArray(content)) {
      if (structuredContent === undefined) {
        throw new Error('A tool must return content or structuredContent.')
      }
      content = [{ type: 'text', text: toJson(structuredContent) }]
    }
    if (era === 'handshake' && structuredContent !== undefined) {
      const needsWrapper = this.#wrapsOutput || !isObject(afterToJson(structuredContent))
      if (needsWrapper) structuredContent = { result: structuredContent }
    }
    const isUnchanged = content === result.content && structuredContent === result.structuredContent
    return isUnchanged ? result : { ...result, content, structuredContent }
  }
}

/** A tool's failure is a result, so that the model sees it. */
function explained (context: HandlerContext, work: () => unknown): unknown {
  return attempt(work, (result) => result, (error) => {
    const isForClient = error instanceof JsonRpcError || error instanceof Refused
    if (isForClient) throw error
    return toolFailure(context.call.explain(error))
  })
}
