import { Lru } from 'toad-cache'
import type { ListedTool, MountOptions } from '../../../../types/mounting.js'
import type { Call } from '../../../call/call.js'
import { type Caller, identifyIfNamed } from '../../../call/caller.js'
import { logError } from '../../../endpoint/log-error.js'
import { INTERNAL_ERROR, METHOD_NOT_FOUND } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { type Entry, holdsScopes, isVisible } from '../catalog/access.js'
import type { InnerServer } from './inner-server.js'

/** Each list, by the field of its result. `key` is the field that names a row. */
export const LISTS = {
  tools: { method: 'tools/list', key: 'name' },
  prompts: { method: 'prompts/list', key: 'name' },
  resources: { method: 'resources/list', key: 'uri' },
  resourceTemplates: { method: 'resources/templates/list', key: 'uriTemplate' }
} as const

export type List = keyof typeof LISTS
/** The rows of a list as clients see them, by their names or URIs. */
export type Rows = Map<string, JsonObject>

/** How long one server may keep a client from hearing of the others. */
const PATIENCE_MS = 3000
/** A list goes on after that, since a program that is slow to start is quick the next time. */
const LIST_TIMEOUT_MS = 30_000
const MAX_PAGES = 1000
const MAX_REMEMBERED = 10_000

export function inTime<Value> (work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(tooSlow()), PATIENCE_MS).unref()
    work.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}

function tooSlow (): JsonRpcError {
  return new JsonRpcError(INTERNAL_ERROR, 'A mounted server did not answer in time.')
}

/** Hooks see what a client asks for, and not the lists that are read to find a call's server. */
function isAskedFor (list: List, { method }: Call): boolean {
  return method === LISTS[list].method
}

/** One use of `mount`: a server, and what is offered of it to whom. */
export class Mounted {
  readonly prefix: string
  readonly scopes: readonly string[]
  /** Each is told whose list has lacked this server's rows. */
  readonly onMissed = new Set<(who: string) => void>()
  /** The lists that have lacked them last time, for each caller. */
  readonly #missed = new Lru<Set<List>>(MAX_REMEMBERED)
  /** A request may need a list several times, as for each URI that it subscribes to. */
  readonly #asked = new WeakMap<Caller, Partial<Record<List, Promise<Rows>>>>()

  constructor (readonly server: InnerServer, readonly options: MountOptions) {
    this.prefix = options.prefix === undefined ? '' : `${options.prefix}_`
    this.scopes = [...options.scopes ?? []]
  }

  async isVisibleTo (call: Call): Promise<boolean> {
    const { visible } = this.options
    const entry = { key: this.prefix, visible: [visible] } as unknown as Entry
    return visible === undefined || isVisible(entry, call)
  }

  hasScopesIn (call: Call): boolean {
    return holdsScopes(this.scopes, call.request)
  }

  /** Takes rows as the server lists them. */
  offer (list: List, listed: unknown[]): Rows {
    const { key } = LISTS[list]
    const rows: Rows = new Map()
    for (const row of listed.map(objectOrEmpty)) {
      const own = row[key]
      if (typeof own !== 'string' || (list === 'tools' && !this.#offersTool(row))) continue
      const name = key === 'name' ? this.prefix + own : own
      rows.set(name, { ...row, [key]: name })
    }
    return rows
  }

  /** Gives no rows if the server is down or slow. */
  async rowsOrNone (list: List, call: Call): Promise<Rows> {
    const who = await this.whoIs(call)
    try {
      const rows = await inTime(this.rows(list, call))
      this.#missed.get(who)?.delete(list)
      return rows
    } catch (error) {
      this.#noteMissed(list, who, call, error)
      return new Map()
    }
  }

  rows (list: List, call: Call): Promise<Rows> {
    if (isAskedFor(list, call)) return this.readRows(list, call)
    const asked = this.#asked.get(call.caller) ?? {}
    this.#asked.set(call.caller, asked)
    return (asked[list] ??= this.readRows(list, call))
  }

  async readRows (list: List, outer: Call): Promise<Rows> {
    const pages: unknown[] = []
    let params = {}
    while (pages.length < MAX_PAGES) {
      const { [list]: rows, nextCursor } = await this.#readPage(list, params, outer)
      pages.push(rows)
      if (typeof nextCursor !== 'string') return this.offer(list, pages.flat())
      params = { cursor: nextCursor }
    }
    throw new JsonRpcError(INTERNAL_ERROR, `A mounted server's list has over ${MAX_PAGES} pages.`)
  }

  missedBy (who: string): List[] {
    return [...this.#missed.get(who) ?? []]
  }

  /** Callers with the same value reach the same server. */
  async whoIs (outer: Call): Promise<string> {
    const call = await this.server.callLike(outer, outer.method, {}).catch(() => outer)
    const { owner, tenant, pathParams } = await identifyIfNamed(call.caller)
    return JSON.stringify([owner, tenant, pathParams])
  }

  #offersTool (row: JsonObject): boolean {
    const { tools = () => true } = this.options
    const tool = row as ListedTool
    return typeof tools === 'function' ? tools(tool) === true : tools.includes(tool.name)
  }

  async #readPage (list: List, params: JsonObject, outer: Call): Promise<JsonObject> {
    const call = await this.server.callLike(outer, LISTS[list].method, params)
    call.takesKeptList = true
    const timer = setTimeout(call.abort.bind(call, tooSlow()), LIST_TIMEOUT_MS).unref()
    const reading = isAskedFor(list, outer) ? this.server.serve(call) : this.server.run(call)
    return reading.catch((error: unknown) => {
      if (objectOrEmpty(error).code === METHOD_NOT_FOUND) return {}
      throw error
    }).finally(() => {
      clearTimeout(timer)
      call.end()
    })
  }

  /** Only the first time counts, or a server that is always slow would be announced for ever. */
  #noteMissed (list: List, who: string, { log }: Call, error: unknown): void {
    const missed = this.#missed.get(who) ?? new Set()
    if (missed.has(list)) return
    this.#missed.set(who, missed.add(list))
    const mcp = { method: LISTS[list].method, prefix: this.options.prefix }
    logError(log, error, 'A mounted MCP server was left out of a list', { mcp })
    for (const listener of this.onMissed) listener(who)
  }
}
