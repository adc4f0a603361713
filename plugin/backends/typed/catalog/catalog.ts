import type { Access, CatalogOptions } from '../../../../types/catalog.js'
import type { Call } from '../../../call/call.js'
import { InvalidDefinition } from '../../../options/errors.js'
import { andThen } from '../../../protocol/attempt.js'
import { isThenable, objectOrEmpty, quote } from '../../../protocol/json.js'
import type { RpcRequest } from '../../../protocol/messages.js'
import type { ListName } from '../../../protocol/events.js'
import type { Boot } from '../boot.js'
import { type AnyPromptDefinition, Prompt } from '../prompt.js'
import { type AnyResourceDefinition, Resource } from '../resource.js'
import { type AnyHandler, type AnyToolDefinition, Tool } from '../tool.js'
import { type Entry, entryOf, firstVisible, holdsScopes, insufficientScope } from './access.js'
import { Listing } from './listing.js'
import { Resources } from './resources.js'

/** https://modelcontextprotocol.io/specification/2026-07-28/server/tools#tool-names */
const TOOL_NAME = /^[\w.-]{1,128}$/

/** The entries that a request could mean. It gets the first that its caller may see. */
export type Candidates<Item> = Array<{ entry: Entry<Item> }>

/** The tools, prompts and resources of a server, which may change while it runs. */
export class Catalog {
  readonly tools: Listing<Tool>
  readonly prompts: Listing<Prompt>
  readonly resources: Resources
  /** Runs when a list changes after the app is ready. */
  onChange!: (list: ListName) => void
  // Each of these stays true once an entry has needed it. Until then its feature costs nothing.
  completes = false
  hasTasks = false
  #hasGuards = false
  #hasConfig = false

  constructor (private readonly options: CatalogOptions, private readonly boot: Boot) {
    this.tools = new Listing('tools', options.pageSize)
    this.prompts = new Listing('prompts', options.pageSize)
    this.resources = new Resources(options.pageSize)
  }

  addTool (name: string, definition: AnyToolDefinition, handler: AnyHandler): void {
    checkEntry('tool', name, handler, this.tools.get(name) !== undefined)
    const tool = this.boot.withSchemas((shared) =>
      new Tool(name, definition, handler, { ...this.options, shared }))
    this.tools.add(entryOf(name, definition, tool))
    this.hasTasks ||= Boolean(definition.task)
    this.#added('tools', definition)
    if (TOOL_NAME.test(name)) return
    this.boot.warn(`The MCP tool name ${quote(name)} can make a host reject the whole tool list. ` +
      'Use 1 to 128 of the characters A-Z, a-z, 0-9, "_", "-" and ".".')
  }

  addPrompt (name: string, definition: AnyPromptDefinition, handler: AnyHandler): void {
    checkEntry('prompt', name, handler, this.prompts.get(name) !== undefined)
    const prompt = this.boot.withSchemas((shared) =>
      new Prompt(name, definition, handler, { ...this.options, shared }))
    this.prompts.add(entryOf(name, definition, prompt))
    this.#added('prompts', definition)
  }

  addResource (uri: string, definition: AnyResourceDefinition, handler: AnyHandler): void {
    checkEntry('resource', uri, handler, this.resources.get(uri) !== undefined)
    const resource = new Resource(uri, definition, handler)
    this.resources.add(entryOf(uri, definition, () => resource))
    this.#added('resources', definition)
  }

  /** Returns whether there was such an entry. Calls that are running finish. */
  remove (list: ListName, key: string): boolean {
    if (this[list].get(key) === undefined) return false
    this[list].delete(key)
    this.#changed(list)
    return true
  }

  /** Takes the `ref` of a request for completions. */
  referredTo (ref: unknown): Candidates<Prompt | Resource> {
    const { type, name, uri } = objectOrEmpty(ref)
    return only<Prompt | Resource>(
      type === 'ref/prompt' ? this.prompts.get(name) : this.resources.get(uri)
    )
  }

  /** A hook cannot wait for `visible`, so this is of the first entry that the request names. */
  configOf (request: RpcRequest): Access['config'] {
    return this.#hasConfig ? this.#candidatesOf(request)[0]?.entry.config : undefined
  }

  /**
   * If the caller lacks a scope for any of these calls, it throws a challenge with all that they
   * need. It also waits for `visible`, so that a hidden name is then answered as an unknown one is.
   */
  authorize (calls: Call[]): Promise<void> | undefined {
    if (!this.#hasGuards) return undefined
    const found = calls.map((call) => firstVisible(this.#candidatesOf(call.message), call))
    const check = (all: Array<Candidates<unknown>[0] | undefined>): undefined => {
      const entries = all.flatMap((candidate) => candidate?.entry ?? [])
      const { request } = calls[0] ?? {}
      if (!request || entries.every((entry) => holdsScopes(entry, request))) return
      throw insufficientScope([...new Set(entries.flatMap(({ scopes }) => scopes))], request)
    }
    return found.some(isThenable) ? Promise.all(found).then(check) : check(found as never)
  }

  /** Whether the call names entries, and its caller may see none of them. */
  isHidden (call: Call): boolean | Promise<boolean> {
    const candidates = this.#candidatesOf(call.message)
    return candidates.length > 0 && andThen(firstVisible(candidates, call), (found) => !found)
  }

  #candidatesOf ({ method, params = {} }: RpcRequest): Candidates<unknown> {
    switch (method) {
      case 'tools/call': return only(this.tools.get(params.name))
      case 'prompts/get': return only(this.prompts.get(params.name))
      case 'resources/read':
      case 'resources/subscribe': return this.resources.match(params.uri)
      case 'completion/complete': return this.referredTo(params.ref)
      default: return []
    }
  }

  #added (list: ListName, definition: Access & { complete?: object }): void {
    const { scopes, visible, config, complete } = definition
    this.#hasGuards ||= scopes !== undefined || visible !== undefined
    this.#hasConfig ||= config !== undefined
    this.completes ||= complete !== undefined
    this.#changed(list)
  }

  #changed (list: ListName): void {
    if (this.boot.isReady) this.onChange(list)
  }
}

export function only<Item> (entry: Entry<Item> | undefined): Candidates<Item> {
  return entry === undefined ? [] : [{ entry }]
}

export function checkEntry (kind: string, name: unknown, handler: unknown, isTaken: boolean): void {
  if (typeof name !== 'string' || name === '' || typeof handler !== 'function') {
    const key = kind === 'resource' ? 'URI' : 'name'
    throw new InvalidDefinition(`${kind}() takes a ${key}, a definition and a handler.`)
  }
  if (isTaken) throw new InvalidDefinition(`the ${kind} "${name}" exists already.`)
}
