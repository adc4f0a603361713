import { createMcpHandler, type McpHttpHandler, type ServerEventBus } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { SdkFactory } from '../../types/sdk.js'
import type { Answer } from '../answer/answer.js'
import { conclude } from '../answer/sink.js'
import { objectOrEmpty } from '../classify/outline.js'
import { build, logErrors } from './build.js'
import { type Caller, callerOf, type Exchange, toWebRequest } from './exchange.js'
import { pump } from './pump.js'
import { shield } from './shield.js'

const MAX_LISTEN_STREAMS = 10_000

export function modernHandler (factory: SdkFactory, bus: ServerEventBus, endpointLog: FastifyBaseLogger): McpHttpHandler {
  return createMcpHandler(async (context) => {
    const { sink, log, request } = callerOf(context.requestInfo) as Required<Caller>
    const fail = (error: unknown): Promise<void> => conclude(sink, log, Promise.reject(error))
    try {
      const { product, server } = await build(factory, context, request)
      shield(server, methodOf(request))
      // The SDK leaves a call unanswered when its result cannot be serialized.
      logErrors(server, log, (error) => { if (error.message.startsWith('Failed to send response')) fail(error) })
      return product
    } catch (error) {
      await fail(error)
      throw error
    }
  }, {
    legacy: 'reject',
    bus,
    keepAliveMs: 0,
    maxSubscriptions: MAX_LISTEN_STREAMS,
    onerror: (error) => endpointLog.info({ err: error }, 'MCP SDK reported an error')
  })
}

export async function serveModern (handler: McpHttpHandler, exchange: Exchange, answer: Answer): Promise<void> {
  const { request, log } = answer.reply
  answer.standing = methodOf(request) === 'subscriptions/listen'
  const cancellation = new AbortController()
  answer.onDrop(() => cancellation.abort())
  // Handing the signal to the constructor, which links it to one of its own, costs a tenth of a small call.
  const webRequest = Object.defineProperty(toWebRequest(exchange, { sink: answer, log, request }), 'signal', { value: cancellation.signal })
  await pump(await handler.fetch(webRequest, { parsedBody: exchange.body, authInfo: exchange.authInfo }), answer)
}

function methodOf (request: FastifyRequest): string {
  return String(objectOrEmpty(request.body).method)
}
