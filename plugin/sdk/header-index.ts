import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { checkParamHeaders, findParamHeaders, type ParamHeader } from '../server/param-headers.js'
import type { ServerResponse } from '../session/call-group.js'
import type { Caller } from '../session/caller.js'

const MAX_TOOLS = 10_000
const MAX_PAGES = 1000

type ListTools = (params: JsonObject) => Promise<ServerResponse>

/** Which arguments of a server's tools are repeated in `Mcp-Param-*` headers, by its own list. */
export class HeaderIndex {
  readonly #byTool = new Map<unknown, ParamHeader[]>()

  /** With `isOfManyServers`, one name may stand for a tool that differs from server to server. */
  constructor (private readonly isOfManyServers = false) {}

  clear (): void {
    if (!this.isOfManyServers) this.#byTool.clear()
  }

  /** Throws a refusal if a call's headers do not agree with its arguments. */
  async check (message: unknown, { sent }: Caller, listTools: ListTools): Promise<void> {
    const { method, params } = objectOrEmpty(message)
    if (method !== 'tools/call') return
    const { name, arguments: args, _meta } = objectOrEmpty(params)
    let declared = this.#byTool.get(name)
    // Listing costs more than most calls, so it is skipped for a tool that has never had a header.
    const isInDoubt = this.isOfManyServers && (Boolean(declared?.length) ||
      Object.keys(sent.headers).some((header) => header.startsWith('mcp-param-')))
    if (declared === undefined || isInDoubt) declared = await this.#find(name, _meta, listTools)
    checkParamHeaders(declared, args, sent.headers)
  }

  async #find (name: unknown, _meta: unknown, listTools: ListTools): Promise<ParamHeader[]> {
    let cursor: unknown
    if (this.#byTool.size > MAX_TOOLS) this.#byTool.clear()
    for (let page = 0; page < MAX_PAGES; page++) {
      const { tools, nextCursor } = objectOrEmpty((await listTools({ cursor, _meta })).result)
      let found: ParamHeader[] | undefined
      for (const tool of Array.isArray(tools) ? tools.map(objectOrEmpty) : []) {
        const headers = declaredBy(tool)
        if (tool.name === name) found = headers
        if (!this.#byTool.get(tool.name)?.length) this.#byTool.set(tool.name, headers)
      }
      if (found !== undefined) return found
      if (typeof nextCursor !== 'string') break
      cursor = nextCursor
    }
    return []
  }
}

/** Clients drop a tool whose declaration is not valid, so no header of it is ever sent. */
function declaredBy ({ name, inputSchema }: JsonObject): ParamHeader[] {
  try {
    return findParamHeaders(objectOrEmpty(inputSchema), String(name))
  } catch {
    return []
  }
}
