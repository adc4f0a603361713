// Takes a request that names a mounted tool, prompt or resource to its server.

import type { Call } from '../../../call/call.js'
import {
  checkParamHeaders, findParamHeaders, type ParamHeader
} from '../../../call/param-headers.js'
import { toolFailure } from '../../../call/result.js'
import { INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND } from '../../../protocol/codes.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { SERVER_INFO_KEY } from '../../../protocol/meta.js'
import { requireScopes } from '../catalog/access.js'
import { askToConfirm } from '../confirm.js'
import type { HandlerContext } from '../context.js'
import { type Directory, isWrapped, type Route } from './directory.js'
import type { Mounted } from './mounted.js'

/**
 * Starts the keys and the state of a mounted server's questions. The outer server would take
 * unmarked ones for its own, since both may be made by the same code.
 */
const MARK = 'mounted.'
const NAMING =
  ['tools/call', 'prompts/get', 'resources/read', 'resources/subscribe', 'completion/complete']
const NOT_HERE: unknown[] = [INVALID_PARAMS, RESOURCE_NOT_FOUND, METHOD_NOT_FOUND]

export async function forward (
  directory: Directory, context: HandlerContext, otherwise: () => unknown
): Promise<unknown> {
  const { call } = context
  const failures: unknown[] = []
  for (const route of await directory.routesFor(call)) {
    try {
      requireScopes(route.mounted.scopes, call.request)
      return await (call.method === 'tools/call' ? callTool(route, context) : send(route, context))
    } catch (error) {
      // An invalid answer has the same code as a resource that is missing.
      const isMissing = call.method === 'resources/read' && context.inputResponses === undefined &&
        NOT_HERE.includes(objectOrEmpty(error).code)
      if (!isMissing) failures.push(error)
    }
  }
  if (failures.length > 0) throw failures[0]
  call.error = undefined
  return otherwise()
}

/** A challenge needs an HTTP status, so it comes before the response begins. */
export async function authorize (directory: Directory, calls: Call[]): Promise<void> {
  for (const call of calls) {
    const canBeChallenged = Boolean(call.request.mcpAuth) && NAMING.includes(call.method)
    if (!canBeChallenged || directory.catalog.find(call) !== undefined) continue
    const [route, other] = await directory.routesFor(call).catch(() => [])
    if (route === undefined || other !== undefined) continue
    const { scopes, server } = route.mounted
    requireScopes(scopes, call.request)
    await server.authorize(await server.callLike(call, call.method, paramsFor(route.mounted, call)))
  }
}

async function callTool (route: Route, context: HandlerContext): Promise<JsonObject> {
  const { call, call: { original }, params } = context
  const tool = route.row as JsonObject
  const name = tool.name as string
  // The headers repeat what the client sent, whatever a middleware has made of it.
  const isAsSent = original.name === name && original.message === call.caller.sent.body
  if (call.era === 'modern' && isAsSent) {
    checkParamHeaders(headersOf(tool), original.params.arguments, call.request.headers)
  }
  const { confirm } = route.mounted.options
  if (confirm !== undefined) {
    const question = typeof confirm === 'string'
      ? confirm
      : (args: JsonObject) => confirm({ name, arguments: args }, context)
    const refusal = await askToConfirm(question, objectOrEmpty(params.arguments), context)
    if (refusal !== undefined) return toolFailure(refusal)
    // The user may have taken long, and the answer may have come with another request.
    requireScopes(route.mounted.scopes, call.request)
    if (!await route.mounted.isVisibleTo(call)) return toolFailure('Not run: the tool is gone.')
  }

  const result = await send(route, context)
  const { structuredContent: value } = result
  const needsWrapper = call.era === 'handshake' && value !== undefined &&
    (isWrapped(tool) || !isObject(value))
  return needsWrapper ? { ...result, structuredContent: { result: value } } : result
}

/** Clients drop a tool whose declaration is not valid, so no header of it is ever sent. */
function headersOf ({ name, inputSchema }: JsonObject): ParamHeader[] {
  try {
    return findParamHeaders(objectOrEmpty(inputSchema), String(name))
  } catch {
    return []
  }
}

/** Nothing waits here for a user. A retry passes all guards again, with the server's state. */
async function send ({ mounted }: Route, context: HandlerContext): Promise<JsonObject> {
  const { call: outer, inputResponses, requestState } = context
  const { inputResponses: sentAnswers, requestState: sentState, ...params } =
    paramsFor(mounted, outer)
  if (inputResponses !== undefined) params.inputResponses = withKeys(inputResponses, unmark)
  if (requestState !== undefined) params.requestState = unmark(requestState)
  const call = await mounted.server.callLike(outer, outer.method, params)
  call.recipient = outer.recipient

  const { _meta, ...result } = await mounted.server.serve(call, outer)
  const { [SERVER_INFO_KEY]: serverInfo, ...meta } = objectOrEmpty(_meta)
  if (Object.keys(meta).length > 0) result._meta = meta
  // The mounted server does not know of the guards in front of it.
  result.cacheScope &&= 'private'
  if (result.resultType !== 'input_required') return result
  result.inputRequests &&= withKeys(objectOrEmpty(result.inputRequests), (key) => MARK + key)
  if (typeof result.requestState === 'string') result.requestState = MARK + result.requestState
  return result
}

function paramsFor ({ prefix }: Mounted, { method, params }: Call): JsonObject {
  const unprefixed = (named: JsonObject): JsonObject =>
    ({ ...named, name: String(named.name).slice(prefix.length) })
  if (method === 'tools/call' || method === 'prompts/get') return unprefixed(params)
  const ref = objectOrEmpty(params.ref)
  return ref.type === 'ref/prompt' ? { ...params, ref: unprefixed(ref) } : params
}

function unmark (text: string): string {
  return text.slice(MARK.length)
}

function withKeys (object: JsonObject, change: (key: string) => string): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [change(key), value]))
}
