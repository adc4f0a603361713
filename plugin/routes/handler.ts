// The handler of a route tool: from arguments to a request, and from its response to a result.
import type { RouteToolDefinition } from '../../types/routes.js'
import type { TypedContext } from '../../types/handler.js'
import type { ToolResult } from '../../types/typed.js'
import { askToConfirm } from '../backends/typed/confirm.js'
import type { JsonObject } from '../protocol/json.js'
import type { CompiledSchema } from '../schema/compile.js'
import { passCookies } from './cookies.js'
import { decodedBody } from './encoding.js'
import type { Addresses } from './local-socket.js'
import type { ReadArguments } from './own-input.js'
import { CallRefused } from './refusal.js'
import { buildRequest, type Target } from './request.js'
import { toResult } from './result.js'
import { RouteCall } from './route-call.js'

export interface CalledRoute extends Target {
  output: CompiledSchema | undefined
  confirm: RouteToolDefinition['confirm']
  readArguments: ReadArguments | undefined
  maxResponseBytes: number
}

export async function callRoute (
  route: CalledRoute, sent: JsonObject, context: TypedContext, addresses: Addresses
): Promise<ToolResult> {
  const { confirm: question, readArguments, maxResponseBytes } = route
  try {
    const args = readArguments ? await readArguments(sent) : sent
    let answer: Promise<string | undefined> | undefined
    const confirm = question === undefined
      ? undefined
      : () => (answer ??= askToConfirm(question, args, context))
    for (;;) {
      const request = buildRequest(route, args, context.request, addresses)
      const call = new RouteCall(request, context, maxResponseBytes, confirm)
      const response = await call.run(route.instance).finally(() => {
        if (route.forwardHeaders?.includes('cookie')) passCookies(call.cookies, context.request)
      })
      // The route has timed out while its user was thinking, and its handler has not run.
      if (response.isUnconfirmed) {
        await answer
        continue
      }
      if (response.headers['content-encoding']) {
        response.body = await decodedBody(response, maxResponseBytes)
      }
      return toResult(response, request.url, route.output) as ToolResult
    }
  } catch (error) {
    if (!(error instanceof CallRefused)) throw error
    return { content: [{ type: 'text', text: error.message }], isError: true }
  }
}
