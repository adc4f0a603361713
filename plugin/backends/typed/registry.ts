import type { Era } from '../../../types/classify.js'
import type { ObjectSchema } from '../../../types/handler.js'
import type { MethodDefinition, ServerInfo, TypedServerOptions } from '../../../types/typed.js'
import type { Call, Handler } from '../../call/call.js'
import { mayRead } from '../../call/may-read.js'
import { anObject, checkOptions, type Rule } from '../../options/check.js'
import { InvalidDefinition } from '../../options/errors.js'
import { METHOD_NOT_FOUND } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty, quote } from '../../protocol/json.js'
import { checkRequestedLevel } from '../../protocol/log-levels.js'
import { invalidParams, stringAt } from '../../protocol/params.js'
import { TASKS_EXTENSION } from '../../protocol/tasks.js'
import { LIST_NAMES } from '../../protocol/events.js'
import { andThen } from '../../protocol/attempt.js'
import type { Boot } from './boot.js'
import { Catalog, checkEntry } from './catalog/catalog.js'
import { callTool, completeArgument, getPrompt, readResource } from './catalog/requests.js'
import { HandlerContext } from './context.js'
import { SESSION_METHODS, withNotifications } from './notifications.js'
import { compile } from '../../schema/compile.js'
import { TASK_METHODS } from './tasks.js'
import type { AnyHandler } from './tool.js'

const ERAS = ['modern', 'handshake'] as const
const BUILT_IN = ['server/discover', 'initialize', 'ping', 'tools/list', 'tools/call']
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
/** A client that sees a capability asks for its lists, so they are served even if empty. */
const LISTS = new Map<string, (catalog: Catalog, context: HandlerContext) => unknown>([
  ['resources/list', ({ resources }, context) => resources.page(context)],
  ['resources/templates/list', ({ resources }, context) => resources.templates.page(context)],
  ['prompts/list', ({ prompts }, context) => prompts.page(context)]
])

type Methods = Map<string, (context: HandlerContext) => unknown>

/** What a typed server serves: the built-in methods, its catalog and its own methods. */
export class Registry {
  readonly catalog: Catalog
  readonly #methods: Record<Era, Methods> = { modern: new Map(), handshake: new Map() }

  constructor (
    private readonly info: ServerInfo,
    private readonly options: TypedServerOptions,
    private readonly boot: Boot
  ) {
    this.catalog = new Catalog(options, boot)
  }

  /** Whether `method()` has defined it. */
  hasMethod (era: Era, name: string): boolean {
    return this.#methods[era].has(name)
  }

  /** Whether a read of `uri` would pass its guards and its handler. It never rejects. */
  async mayRead (uri: string, call: Call): Promise<boolean> {
    const hasFallback = this.hasMethod(call.era, 'resources/read')
    const handle: Handler = async (read) => objectOrEmpty(await this.run(new HandlerContext(read)))
    return await this.catalog.resources.mayRead(uri, call, hasFallback) &&
      await mayRead({ handle }, uri, call)
  }

  capabilitiesForListening ({ params }: { params: JsonObject }): JsonObject {
    checkRequestedLevel(params)
    return withNotifications(this.#capabilities('modern'))
  }

  addMethod (name: string, definition: MethodDefinition<ObjectSchema>, handler: AnyHandler): void {
    checkOptions(`method "${name}"`, definition, METHOD_RULES)
    const eras = definition.era === undefined ? ERAS : [definition.era]
    const isTaken = BUILT_IN.includes(name) || eras.some((era) => this.#methods[era].has(name))
    checkEntry('method', name, handler, isTaken)
    if (name.startsWith('notifications/')) {
      throw new InvalidDefinition(
        `"${name}" is a notification. A typed server accepts those and runs nothing.`
      )
    }
    const what = `the params of method "${name}"`
    const { fillDefaults } = this.options
    const schema = this.boot.withSchemas((shared) => definition.params && compile(
      definition.params, { what, valueName: 'params', shared, fillDefaults, mustBeObject: true }))
    for (const era of eras) {
      this.#methods[era].set(name, (context) => {
        const { _meta, inputResponses, requestState, ...params } = context.params
        return andThen(schema()?.read(params) ?? { value: params }, (parsed) => {
          if (parsed.problem !== undefined) throw invalidParams(parsed.problem)
          return handler(parsed.value, context)
        })
      })
    }
  }

  /** Returns the result or its promise. */
  run (context: HandlerContext): unknown {
    const { era, method, caller } = context.call
    const revisions = caller.leg.versions[era]
    const { catalog } = this
    if (era === 'modern') checkRequestedLevel(context.params)
    if (catalog.tools.wasUsed || this.options.capabilities?.tools !== undefined) {
      if (method === 'tools/call') return callTool(catalog, context)
      if (method === 'tools/list') return catalog.tools.page(context)
    }
    const own = this.#methods[era].get(method)
    if (method === 'resources/read' && catalog.resources.wasUsed) {
      return readResource(catalog, context, own)
    }
    if (method === 'prompts/get' && catalog.prompts.wasUsed) return getPrompt(catalog, context, own)
    if (method === 'completion/complete' && catalog.completes) {
      return completeArgument(catalog, context, own)
    }
    if (own !== undefined) return own(context)
    const ofTasks = era === 'modern' && catalog.hasTasks && TASK_METHODS.get(method)
    if (ofTasks) return ofTasks(context)
    if (era === 'modern' && method === 'server/discover') {
      return { supportedVersions: revisions, ...this.#description(era) }
    }
    if (era === 'handshake' && method === 'initialize') return this.#initialize(context, revisions)
    if (era === 'handshake' && method === 'ping') return {}
    const ofSession =
      era === 'handshake' && context.clientCapabilities && SESSION_METHODS.get(method)
    if (ofSession) return ofSession(context, this)
    const list = LISTS.get(method)
    if (list && familyOf(method) in this.#capabilities(era)) return list(catalog, context)
    throw new JsonRpcError(METHOD_NOT_FOUND, `Method not found: ${quote(method)}`)
  }

  /**
   * A client that asks for a revision that is not served is offered the newest one that is.
   * https://modelcontextprotocol.io/specification/2025-11-25/basic/lifecycle#version-negotiation
   */
  #initialize ({ params }: HandlerContext, revisions: readonly string[]): JsonObject {
    const asked = stringAt('protocolVersion', params.protocolVersion)
    const protocolVersion = revisions.includes(asked) ? asked : revisions.at(-1)
    return { protocolVersion, serverInfo: this.info, ...this.#description('handshake') }
  }

  #description (era: Era): { capabilities: JsonObject, instructions: string | undefined } {
    const own = this.#capabilities(era)
    const capabilities = this.#declaresNotifications(era) ? withNotifications(own) : own
    return { capabilities, instructions: this.options.instructions }
  }

  /**
   * Clients open a stream to a server that declares them. One with only tools and no sessions
   * seldom has anything to say, so it declares them only through the `capabilities` option.
   */
  #declaresNotifications (era: Era): boolean {
    const { options: { sessions, cluster }, catalog: { resources, prompts } } = this
    if (sessions) return true
    return era === 'modern' && (cluster !== undefined || resources.wasUsed || prompts.wasUsed)
  }

  #capabilities (era: Era): JsonObject {
    // Any handler may call `sendLog`, and a modern client needs no session to get the message.
    const capabilities: JsonObject = era === 'modern' ? { logging: {} } : {}
    for (const list of LIST_NAMES) {
      if (this.catalog[list].wasUsed) capabilities[list] = {}
    }
    if (this.catalog.completes) capabilities.completions = {}
    for (const method of this.#methods[era].keys()) {
      const capability = CAPABILITY_OF.get(familyOf(method))
      if (capability !== undefined) capabilities[capability] = {}
    }
    const all = { ...capabilities, ...this.options.capabilities }
    if (era !== 'modern' || !this.catalog.hasTasks) return all
    return { ...all, extensions: { [TASKS_EXTENSION]: {}, ...objectOrEmpty(all.extensions) } }
  }
}

function familyOf (method: string): string {
  return method.split('/')[0] as string
}
