import { type McpServer, ProtocolError, type Server, type ServerContext } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger } from 'fastify'
import { INTERNAL_ERROR, INTERNAL_MESSAGE } from '../protocol/codes.js'
import { type Caller, callerOf } from './exchange.js'

type Middleware = Parameters<Server['use']>[1]
type ToolStep = (this: McpServer, ...args: unknown[]) => Promise<unknown>

/** What tools have thrown, by the signal of their call. */
const thrown = new WeakMap<AbortSignal, unknown>()

/**
 * `McpServer` turns the error of a tool or its schema into a result that holds the message, and no public hook sees
 * the error first. So this wraps three private methods, the only ones that the package touches.
 * Tests fail if the SDK drops one.
 */
export function catchToolErrors (server: McpServer, log: FastifyBaseLogger): void {
  const wrap = (name: string, report: (error: unknown, args: unknown[]) => void): void => {
    const steps = server as unknown as Record<string, ToolStep>
    const step = steps[name] as ToolStep
    steps[name] = (...args) => step.apply(server, args).catch((error: unknown) => {
      if (error instanceof ProtocolError) throw error
      report(error, args)
      throw new Error(INTERNAL_MESSAGE)
    })
  }
  wrap('executeToolHandler', (error, [, , context]) => thrown.set((context as ServerContext).mcpReq.signal, error))
  for (const name of ['validateToolInput', 'validateToolOutput']) wrap(name, (error) => log.error({ err: error }, 'MCP tool schema failed'))
}

/** Keeps a handler's errors from the client, and makes its awaited notifications wait for a slow reader. */
const middleware: Middleware = async (message, context, next) => {
  const { sink, log } = callerOf(context.http?.req) as Caller
  const { mcpReq } = context
  const paced = <Args extends unknown[]>(send: (...args: Args) => Promise<void>) => (...args: Args): Promise<void> => {
    const sent = send(...args).then(() => sink.drained())
    // The SDK rejects once the client has left. For a handler that does not await this, that would end the process.
    sent.catch((error: unknown) => log.debug({ err: error }, 'MCP notification was not sent'))
    return sent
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
