import { Lru } from 'toad-cache'
import { requestFor } from './backend.js'
import type { Handler } from './call.js'
import type { Caller } from './caller.js'
import { checkParamHeaders, declaredBy, type ParamHeader } from './param-headers.js'
import { digest } from '../protocol/digest.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

const MAX_REMEMBERED = 10_000
const MAX_PAGES = 1000

interface HasSchemas { toolInputSchemaJson? (name: string): unknown }

/** Checks `Mcp-Param-*` headers by a server's own list of tools, which costs more than a call. */
export class ToolHeaders {
  #known = new Lru<ParamHeader[]>(MAX_REMEMBERED)

  /** A factory that runs for each call may give each caller other tools under the same names. */
  constructor (private readonly variesByCaller: boolean) {}

  /** A server that is made for a call announces the tools that its factory goes on to add. */
  readonly forget = (): void => {
    if (!this.variesByCaller) this.#known = new Lru(MAX_REMEMBERED)
  }

  /** Throws a refusal unless the headers agree with the call, as the client sent it. */
  async check (caller: Caller, product: object, handle: Handler): Promise<void> {
    const { headers, body } = caller.sent
    const { method, params } = objectOrEmpty(body)
    if (method !== 'tools/call') return
    const { name, arguments: args, _meta } = objectOrEmpty(params)
    // An `McpServer` of SDK 2.x gives one tool's schema without the cost of a list.
    const inputSchema = (product as HasSchemas).toolInputSchemaJson?.(String(name))
    if (inputSchema !== undefined) {
      return checkParamHeaders(declaredBy({ name, inputSchema }), args, headers)
    }

    const key = this.variesByCaller ? digestOf(name, caller) : String(name)
    // A list that was asked for before a change goes into the cache that the change has replaced.
    const known = this.#known
    if (agrees(known.get(key), args, headers)) return

    const listed = await listUpTo(name, (page) =>
      requestFor(caller, handle, 'tools/list', { ...page, _meta }))
    const declared = listed.get(name)
    known.delete(key)
    if (!this.variesByCaller) for (const [tool, its] of listed) known.set(String(tool), its)
    else if (declared?.length === 0) known.set(key, declared)
    checkParamHeaders(declared ?? [], args, headers)
  }
}

function digestOf (name: unknown, { sent: { url, headers, authInfo }, tenant }: Caller): string {
  const { token } = objectOrEmpty(authInfo)
  return digest(JSON.stringify([name, tenant, url, headers.authorization, headers.cookie, token]))
}

/** A tool may have changed unannounced, so only a new list can refuse a call. */
function agrees (
  known: ParamHeader[] | undefined, args: unknown, headers: Record<string, string>
): boolean {
  if (known === undefined) return false
  if (known.length === 0) return !Object.keys(headers).some((it) => it.startsWith('mcp-param-'))
  try {
    checkParamHeaders(known, args, headers)
    return true
  } catch {
    return false
  }
}

/** Reads the list as far as the page that has the tool, or as far as it can be read. */
async function listUpTo (
  name: unknown, list: (params: JsonObject) => Promise<JsonObject>
): Promise<Map<unknown, ParamHeader[]>> {
  const listed = new Map<unknown, ParamHeader[]>()
  let params = {}
  for (let page = 0; page < MAX_PAGES && !listed.has(name); page++) {
    const { tools = [], nextCursor } = await list(params).catch((): JsonObject => ({}))
    for (const tool of [tools].flat().map(objectOrEmpty)) listed.set(tool.name, declaredBy(tool))
    if (typeof nextCursor !== 'string') break
    params = { cursor: nextCursor }
  }
  return listed
}
