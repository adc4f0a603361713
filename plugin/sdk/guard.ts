import { setImmediate as nextTurn } from 'node:timers/promises'
import { ProtocolError } from '@modelcontextprotocol/server'
import type {
  JSONRPCErrorResponse, JSONRPCResultResponse, McpServer, Server, ServerContext
} from '@modelcontextprotocol/server'
import { logError } from '../endpoint/log-error.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { Call } from '../session/call.js'
import type { LegSettings } from '../session/engine.js'
import { explainError, toolFailure } from '../session/explain-error.js'
import { findLargeArgumentProblem } from './large-arguments.js'
import { maskHandlerErrors, maskToolErrors } from './mask-errors.js'
import { realRequest } from './web-request.js'

type Middleware = Parameters<Server['use']>[1]
type Send<Args extends unknown[]> = (...args: Args) => Promise<void>

const kCall = Symbol('mcp.call')

type GuardedContext = ServerContext & { [kCall]?: Call }

/** Runs calls on one SDK server, so that nothing a handler does leaks or ends the process. */
export class CallGuard {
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
      // Most of what the SDK reports here is a client's doing, such as a late response.
      settings.log.info({ err: error }, 'MCP SDK reported an error')
      onerror?.(error)
    }
    server.notification = this.#neverRejecting(server.notification.bind(server))
    if (settings.exposeErrors) return

    maskHandlerErrors(server, () => {
      const call = this.#dispatching
      return (error) => this.#vet(error, call)
    })
    if (!('server' in product)) return
    maskToolErrors(product, (error, context: GuardedContext | undefined) =>
      this.#explain(error, context?.[kCall]))
  }

  /** `deliver` hands the call's message to the SDK, which picks its handler before it returns. */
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
    if ('result' in response) {
      try {
        return call.succeed(JSON.stringify(response.result), response.result)
      } catch (error) {
        return call.fail(error)
      }
    }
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
    const notify = this.#neverRejecting(mcpReq.notify)
    const log = this.#neverRejecting(mcpReq.log)
    return {
      ...context,
      mcpReq: { ...mcpReq, notify, log },
      http: { ...http, get req () { return realRequest(http?.req) } },
      [kCall]: call
    }
  }

  /** Handlers send notifications without awaiting them, or from functions that nobody awaits. */
  #neverRejecting<Args extends unknown[]> (send: Send<Args>): Send<Args> {
    return (...args) => send(...args).catch((error: unknown) => {
      // Once the server has closed, the notification has simply come too late.
      if (this.server.transport !== undefined) {
        logError(this.settings.log, error, 'MCP notification was not sent')
      }
      // A loop that awaits nothing else must not keep the event loop to itself.
      return nextTurn()
    })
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
