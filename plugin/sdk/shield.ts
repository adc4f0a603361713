import { type McpServer, ProtocolError, type Server, type ServerContext } from '@modelcontextprotocol/server'
import { INTERNAL_ERROR } from '../classify/refusal.js'
import { INTERNAL_MESSAGE } from '../endpoint/refuse.js'
import { type Caller, callerOf } from './exchange.js'

type Middleware = Parameters<Server['use']>[1]
type ExecuteTool = (this: McpServer, tool: unknown, args: unknown, context: ServerContext) => Promise<unknown>

/** What tools have thrown, by the signal of their call. */
const thrown = new WeakMap<AbortSignal, unknown>()

/**
 * `McpServer` turns a tool's error into a result that holds its message, and no public hook sees the error first.
 * So this wraps a private method, the only one that the package touches. A test fails if the SDK drops it.
 */
export function catchToolErrors (server: McpServer): void {
  const inside = server as unknown as { executeToolHandler: ExecuteTool }
  const execute = inside.executeToolHandler
  inside.executeToolHandler = async function (tool, args, context) {
    try {
      return await execute.call(this, tool, args, context)
    } catch (error) {
      if (error instanceof ProtocolError) throw error
      thrown.set(context.mcpReq.signal, error)
      throw new Error(INTERNAL_MESSAGE)
    }
  }
}

/** Keeps a handler's errors from the client, and makes its awaited notifications wait for a slow reader. */
const middleware: Middleware = async (message, context, next) => {
  const { sink, log } = callerOf(context.http?.req) as Caller
  const { mcpReq } = context
  const paced = <Args extends unknown[]>(send: (...args: Args) => Promise<void>) => async (...args: Args): Promise<void> => {
    await send(...args)
    await sink.drained()
  }
  try {
    const result = await next(message, { ...context, mcpReq: { ...mcpReq, notify: paced(mcpReq.notify), log: paced(mcpReq.log) } })
    if (thrown.has(mcpReq.signal)) throw thrown.get(mcpReq.signal)
    return result
  } catch (error) {
    if (error instanceof ProtocolError) throw error
    if (!mcpReq.signal.aborted) log.error({ err: error }, 'MCP handler failed')
    throw new ProtocolError(INTERNAL_ERROR, INTERNAL_MESSAGE)
  }
}

/** The SDK has no middleware for all methods, so each is shielded as it is called. Returns what undoes that. */
export function shield (server: Server, method: string): (() => void) | undefined {
  try {
    return server.use(method, middleware)
  } catch {
    // The SDK knows that no handler can serve this method.
    return undefined
  }
}
