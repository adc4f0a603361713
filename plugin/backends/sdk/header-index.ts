import { digest } from '../../protocol/digest.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { checkParamHeaders, findParamHeaders, type ParamHeader } from '../../server/param-headers.js'
import type { ServerResponse } from '../../sessions/call-group.js'
import type { Caller } from '../../sessions/caller.js'

const MAX_REMEMBERED = 10_000
const MAX_PAGES = 1000

type ListTools = (params: JsonObject) => Promise<ServerResponse>
type HeadersByTool = Map<unknown, ParamHeader[]>

/** Checks `Mcp-Param-*` headers by a server's own list of tools, which costs more than a call. */
export interface HeaderCheck {
  /** Throws a refusal if the headers of a `tools/call` do not agree with its `params`. */
  check (params: JsonObject, caller: Caller, listTools: ListTools): Promise<void>
  /** The server has announced that its list has changed. */
  clear (): void
}

/** For one server that serves many calls. */
export class HeaderIndex implements HeaderCheck {
  #byTool: HeadersByTool = new Map()

  clear (): void {
    this.#byTool = new Map()
  }

  async check (params: JsonObject, { sent }: Caller, listTools: ListTools): Promise<void> {
    const { name, arguments: args } = params
    // A list that was asked for before a change goes into the map that the change has replaced.
    const byTool = this.#byTool
    try {
      const known = byTool.get(name)
      if (known !== undefined) return checkParamHeaders(known, args, sent.headers)
    } catch {
      // The tool may have changed unannounced, so only a new list can refuse a call.
    }
    const listed = await listUpTo(name, listTools)
    if (byTool.size > MAX_REMEMBERED) byTool.clear()
    for (const [tool, headers] of listed) byTool.set(tool, headers)
    checkParamHeaders(listed.get(name) ?? [], args, sent.headers)
  }
}

/**
 * For servers that each serve one call. A factory may give each caller other tools under the same
 * names, so this remembers only that one caller's tool had no headers.
 */
export class PlainTools implements HeaderCheck {
  readonly #keys = new Set<string>()

  /** A server that is made for a call announces the tools that its factory goes on to add. */
  clear (): void {}

  async check (params: JsonObject, { sent, tenant }: Caller, listTools: ListTools): Promise<void> {
    const { name, arguments: args } = params
    const { url, headers, authInfo } = sent
    const who = [tenant, url, headers.authorization, headers.cookie, objectOrEmpty(authInfo).token]
    const key = digest(JSON.stringify([name, who]))
    const sendsHeaders = Object.keys(headers).some((header) => header.startsWith('mcp-param-'))
    if (!sendsHeaders && this.#keys.has(key)) return
    const declared = (await listUpTo(name, listTools)).get(name)
    if (this.#keys.size > MAX_REMEMBERED) this.#keys.clear()
    if (declared?.length === 0) this.#keys.add(key)
    else this.#keys.delete(key)
    checkParamHeaders(declared ?? [], args, headers)
  }
}

/** Reads the list as far as the page that has the tool. */
async function listUpTo (name: unknown, listTools: ListTools): Promise<HeadersByTool> {
  const listed: HeadersByTool = new Map()
  let params = {}
  for (let page = 0; page < MAX_PAGES && !listed.has(name); page++) {
    const { tools, nextCursor } = objectOrEmpty((await listTools(params)).result)
    for (const tool of [tools].flat().map(objectOrEmpty)) listed.set(tool.name, declaredBy(tool))
    if (typeof nextCursor !== 'string') break
    params = { cursor: nextCursor }
  }
  return listed
}

/** Clients drop a tool whose declaration is not valid, so no header of it is ever sent. */
function declaredBy ({ name, inputSchema }: JsonObject): ParamHeader[] {
  try {
    return findParamHeaders(objectOrEmpty(inputSchema), String(name))
  } catch {
    return []
  }
}
