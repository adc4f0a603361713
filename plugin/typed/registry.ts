import type { Era } from '../../types/classify.js'
import type {
  MethodDefinition, ObjectSchema, ServerInfo, TypedServerOptions
} from '../../types/typed.js'
import { anObject, checkOptions, type Rule } from '../options/check.js'
import { InvalidDefinition } from '../options/errors.js'
import { INVALID_PARAMS, METHOD_NOT_FOUND } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, quote } from '../protocol/json.js'
import type { Boot } from './boot.js'
import type { HandlerContext } from './context.js'
import { compile } from './schema/compile.js'
import { type AnyHandler, type AnyToolDefinition, Tool } from './tool.js'

const ERAS = ['modern', 'handshake'] as const
const BUILT_IN = ['server/discover', 'initialize', 'ping', 'tools/list', 'tools/call']
/** https://modelcontextprotocol.io/specification/2026-07-28/server/tools#tool-names */
const TOOL_NAME = /^[\w.-]{1,128}$/
const METHOD_RULES: Record<string, Rule> = {
  params: anObject,
  era: [(value) => ERAS.includes(value as Era), '"modern" or "handshake"']
}

/** The capability that a method brings, by the part of its name before the slash. */
const CAPABILITY_OF = new Map([
  ['resources', 'resources'],
  ['prompts', 'prompts'],
  ['completion', 'completions'],
  ['logging', 'logging']
])
/** A client that sees a capability asks for its lists. Each is empty unless it is registered. */
const EMPTY_LISTS = new Map([
  ['resources/list', { resources: [] }],
  ['resources/templates/list', { resourceTemplates: [] }],
  ['prompts/list', { prompts: [] }]
])

type Methods = Map<string, (context: HandlerContext) => unknown>

/** What a typed server serves: the built-in methods, its tools and its own methods. */
export class Registry {
  readonly #tools = new Map<string, () => Tool>()
  readonly #methods: Record<Era, Methods> = { modern: new Map(), handshake: new Map() }

  constructor (
    private readonly info: ServerInfo,
    private readonly options: TypedServerOptions,
    private readonly boot: Boot
  ) {}

  addTool (name: string, definition: AnyToolDefinition, handler: AnyHandler): void {
    checkEntry('tool', name, handler, this.#tools.has(name))
    const tool = this.boot.withSchemas((shared) => new Tool(name, definition, handler, shared))
    this.#tools.set(name, tool)
    if (TOOL_NAME.test(name)) return
    this.boot.warn(`The MCP tool name ${quote(name)} can make a host reject the whole tool list. ` +
      'Use 1 to 128 of the characters A-Z, a-z, 0-9, "_", "-" and ".".')
  }

  addMethod (name: string, definition: MethodDefinition<ObjectSchema>, handler: AnyHandler): void {
    checkOptions(`method "${name}"`, definition, METHOD_RULES)
    const eras = definition.era === undefined ? ERAS : [definition.era]
    const isTaken = BUILT_IN.includes(name) || eras.some((era) => this.#methods[era].has(name))
    checkEntry('method', name, handler, isTaken)
    if (name.startsWith('notifications/')) {
      throw new InvalidDefinition(
        `"${name}" is a notification. Typed legs accept those with 202 and run nothing.`
      )
    }
    const what = `the params of method "${name}"`
    const schema = this.boot.withSchemas((shared) => definition.params &&
      compile(definition.params, { what, valueName: 'params', shared, mustBeObject: true }))
    for (const era of eras) {
      this.#methods[era].set(name, (context) => {
        const { _meta, inputResponses, requestState, ...params } = context.params
        const problem = schema()?.check(params)
        if (problem) throw new JsonRpcError(INVALID_PARAMS, `Invalid params: ${problem}`)
        return handler(params, context)
      })
    }
  }

  /** Returns the result or its promise. */
  run (context: HandlerContext): unknown {
    const { leg: { era, revisions }, message: { method } } = context.call
    if (this.#tools.size > 0 || this.options.capabilities?.tools !== undefined) {
      if (method === 'tools/call') return this.#toolFor(context).call(context)
      if (method === 'tools/list') {
        checkNoCursor(context)
        return { tools: Array.from(this.#tools.values(), (tool) => tool().listings[era]) }
      }
    }
    const own = this.#methods[era].get(method)
    if (own !== undefined) return own(context)
    if (era === 'modern' && method === 'server/discover') {
      return { supportedVersions: revisions, ...this.#description(era) }
    }
    if (era === 'handshake' && method === 'initialize') return this.#initialize(context, revisions)
    if (era === 'handshake' && method === 'ping') return {}
    if (EMPTY_LISTS.has(method) && familyOf(method) in this.#description(era).capabilities) {
      checkNoCursor(context)
      return EMPTY_LISTS.get(method)
    }
    throw new JsonRpcError(METHOD_NOT_FOUND, `Method not found: ${quote(method)}`)
  }

  #toolFor ({ params: { name } }: HandlerContext): Tool {
    const tool = this.#tools.get(name as string)
    if (tool !== undefined) return tool()
    if (typeof name !== 'string') {
      throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/name must be string')
    }
    throw new JsonRpcError(INVALID_PARAMS, `Unknown tool: ${quote(name)}`)
  }

  /**
   * A client that asks for a revision that is not served is offered the newest one that is.
   * https://modelcontextprotocol.io/specification/2025-11-25/basic/lifecycle#version-negotiation
   */
  #initialize ({ params }: HandlerContext, revisions: readonly string[]): JsonObject {
    const asked = params.protocolVersion
    if (typeof asked !== 'string') {
      const message = 'Invalid params: params/protocolVersion must be string'
      throw new JsonRpcError(INVALID_PARAMS, message)
    }
    const protocolVersion = revisions.includes(asked) ? asked : revisions.at(-1)
    return { protocolVersion, serverInfo: this.info, ...this.#description('handshake') }
  }

  #description (era: Era): { capabilities: JsonObject, instructions: string | undefined } {
    const capabilities: JsonObject = this.#tools.size > 0 ? { tools: {} } : {}
    for (const method of this.#methods[era].keys()) {
      const capability = CAPABILITY_OF.get(familyOf(method))
      if (capability !== undefined) capabilities[capability] = {}
    }
    return {
      capabilities: { ...capabilities, ...this.options.capabilities },
      instructions: this.options.instructions
    }
  }
}

/**
 * The built-in lists have one page, so no cursor is one that this server has issued.
 * https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/pagination#error-handling
 */
function checkNoCursor ({ params: { cursor } }: HandlerContext): void {
  if (cursor === undefined || cursor === null) return
  throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/cursor is not a known cursor')
}

function familyOf (method: string): string {
  return method.split('/')[0] as string
}

function checkEntry (kind: string, name: unknown, handler: unknown, isTaken: boolean): void {
  if (typeof name !== 'string' || name === '' || typeof handler !== 'function') {
    throw new InvalidDefinition(`${kind}() takes a name, a definition and a handler.`)
  }
  if (isTaken) throw new InvalidDefinition(`the ${kind} "${name}" exists already.`)
}
