import {
  isInitializeRequest, parseJSONRPCMessage, ProtocolError
} from '@modelcontextprotocol/server'
import type {
  JSONRPCErrorResponse, JSONRPCResultResponse, McpServer, Server, ServerContext
} from '@modelcontextprotocol/server'
import { refusal } from '../../../classify/refusal.js'
import { NOT_A_MESSAGE } from '../../../endpoint/gates.js'
import { Refused } from '../../../endpoint/refuse.js'
import { INTERNAL_ERROR } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../../../protocol/json.js'
import { isRequest } from '../../../protocol/messages.js'
import type { Call } from '../../../sessions/call.js'
import type { LegSettings } from '../../../sessions/engine.js'
import { explainError, toolFailure } from '../../../sessions/explain-error.js'
import type { Guard } from '../build.js'
import { incompleteInitialize, logServerError, succeed } from '../foreign-guard.js'
import { neverRejecting } from '../never-rejecting.js'
import { realRequest } from '../web-request.js'
import { findLargeArgumentProblem } from './large-arguments.js'
import { maskHandlerErrors, maskToolErrors } from './mask-errors.js'

type Middleware = Parameters<Server['use']>[1]

const kCall = Symbol('mcp.call')

type GuardedContext = ServerContext & { [kCall]?: Call }

/** Runs calls on one SDK server, so that nothing a handler does leaks or ends the process. */
export class CallGuard implements Guard {
  /** The call that the SDK is being handed right now. */
  #dispatching: Call | undefined
  /** Calls whose error has been looked at, and may go to the client. */
  #vetted: WeakSet<Call> | undefined

  constructor (
    private readonly product: McpServer | Server,
    private readonly server: Server,
    private readonly settings: Pick<LegSettings, 'exposeErrors' | 'log'>
  ) {
    const { onerror } = server
    server.onerror = (error) => {
      this.onError(error)
      onerror?.(error)
    }
    server.notification = neverRejecting(server.notification.bind(server), server, settings.log)
    if (settings.exposeErrors) return

    maskHandlerErrors(server, () => {
      const call = this.#dispatching
      return (error) => this.#vet(error, call)
    })
    if (!('server' in product)) return
    maskToolErrors(product, (error, context: GuardedContext | undefined) =>
      this.#explain(error, context?.[kCall]))
  }

  /** The SDK is stricter than JSON-RPC, and never answers a message that it cannot parse. */
  check (message: unknown): void {
    const { method } = objectOrEmpty(message)
    // A cancellation does not reach the SDK as it is, so a `reason` of `null` does no harm.
    if (method === 'notifications/cancelled' && !isRequest(message)) return
    try {
      parseJSONRPCMessage(message)
    } catch {
      throw new Refused(refusal('invalid-message', `${NOT_A_MESSAGE} It has no other keys.`))
    }
    if (method === 'initialize' && isRequest(message) && !isInitializeRequest(message)) {
      throw incompleteInitialize()
    }
  }

  onError (error: unknown): void {
    logServerError(this.settings.log, error)
  }

  /** The SDK picks the call's handler before `deliver` returns. */
  dispatch (call: Call, deliver: () => void): void {
    const removeMiddleware = this.#useMiddleware(call)
    this.#dispatching = call
    try {
      deliver()
    } finally {
      this.#dispatching = undefined
      removeMiddleware?.()
    }
  }

  /** Ends a call with the SDK's response. */
  respond (call: Call, response: JSONRPCResultResponse | JSONRPCErrorResponse): void {
    if ('result' in response) return succeed(call, response.result)
    const { code, message, data } = response.error
    const error = new JsonRpcError(code, message, data)
    // An error that comes before any handler has run is the SDK's own refusal of the request.
    if (this.#dispatching === call) call.fail(error, 400)
    else if (this.settings.exposeErrors || this.#vetted?.has(call)) call.fail(error)
    else call.fail(new Error(`An error went around the masking: ${message}`))
  }

  /** The SDK has no middleware for all methods, so this adds one for the time of a dispatch. */
  #useMiddleware (call: Call): (() => void) | undefined {
    const middleware: Middleware = async (request, context, next) => {
      try {
        const problem = await findLargeArgumentProblem(this.product, request)
        if (problem !== undefined) return toolFailure(problem)
        return await next(request, this.#guardContext(context, call))
      } catch (error) {
        this.#vet(error, call)
      }
    }
    try {
      return this.server.use(call.message.method, middleware)
    } catch {
      // The SDK refuses middleware for a method that no server receives.
      return undefined
    }
  }

  #guardContext (context: ServerContext, call: Call): GuardedContext {
    const { mcpReq, http } = context
    const notify = neverRejecting(mcpReq.notify, this.server, this.settings.log)
    const log = neverRejecting(mcpReq.log, this.server, this.settings.log)
    return {
      ...context,
      mcpReq: { ...mcpReq, notify, log },
      http: { ...http, get req () { return realRequest(http?.req) } },
      [kCall]: call
    }
  }

  /** Throws what the client may see of an error. Only a `ProtocolError` was meant for it. */
  #vet (error: unknown, call: Call | undefined): never {
    const shown = error instanceof ProtocolError
      ? error
      : new ProtocolError(INTERNAL_ERROR, this.#explain(error, call))
    if (call === undefined) throw shown
    call.error ??= error
    this.#vetted ??= new WeakSet()
    this.#vetted.add(call)
    throw shown
  }

  #explain (error: unknown, call: Call | undefined): string {
    return call === undefined ? explainError(error, this.settings) : call.explain(error)
  }
}
