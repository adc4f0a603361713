import type { Access, CatalogOptions, Viewer } from '../../../../types/catalog.js'
import { InvalidDefinition } from '../../../options/errors.js'
import { objectOrEmpty, quote } from '../../../protocol/json.js'
import { isRequest, type RpcRequest } from '../../../protocol/messages.js'
import type { ListName } from '../../../sessions/notifier.js'
import type { Boot } from '../boot.js'
import { type AnyPromptDefinition, Prompt } from '../prompt.js'
import { type AnyResourceDefinition, Resource } from '../resource.js'
import { type AnyHandler, type AnyToolDefinition, Tool } from '../tool.js'
import { type Entry, entryOf, firstVisible, holdsScopes } from './access.js'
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
  hasScopes = false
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

  /** If the caller lacks a scope for any of these messages, gives all scopes that they need. */
  screen (messages: unknown[], viewer: Viewer): Promise<string[] | undefined> | undefined {
    const all = messages.filter(isRequest).map((request) => this.#candidatesOf(request))
    const isDenied = ({ entry }: Candidates<unknown>[0]): boolean =>
      !holdsScopes(entry, viewer.request)
    if (!all.some((candidates) => candidates.some(isDenied))) return undefined
    // A challenge for a hidden entry would show that it exists.
    return Promise.all(all.map((candidates) => firstVisible(candidates, viewer))).then((found) => {
      const meant = found.filter((candidate) => candidate !== undefined)
      if (meant.some(isDenied)) return [...new Set(meant.flatMap(({ entry }) => entry.scopes))]
    })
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

  #added (list: ListName, { scopes, config, complete }: Access & { complete?: object }): void {
    this.hasScopes ||= scopes !== undefined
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
