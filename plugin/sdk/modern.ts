import type { McpHttpHandler, ServerEventBus } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger } from 'fastify'
import type { SdkFactory } from '../../types/sdk.js'
import type { Answer } from '../answer/answer.js'
import { conclude } from '../answer/sink.js'
import { objectOrEmpty } from '../protocol/json.js'
import { build, type Built, logErrors, type Sdk } from './build.js'
import { type Exchange, toWebRequest } from './exchange.js'
import { pump } from './pump.js'
import { shield } from './shield.js'

const kProduct = Symbol('mcp.product')

/** The SDK's factory gets the request, and takes the server from it. */
type WithProduct = Request & { [kProduct]: Built['product'] }

const MAX_LISTEN_STREAMS = 10_000

/** Serves modern requests with the SDK's own handler. */
export class ModernLeg {
  readonly #handlers = new Map<Sdk, McpHttpHandler>()

  constructor (private readonly factory: SdkFactory, private readonly bus: ServerEventBus, private readonly log: FastifyBaseLogger) {}

  async serve (exchange: Exchange, answer: Answer): Promise<void> {
    const { request, log } = answer.reply
    const { body, authInfo } = exchange
    const method = String(objectOrEmpty(body).method)
    answer.standing = method === 'subscriptions/listen'
    const requestInfo = toWebRequest(exchange, { sink: answer, log, request })
    const { product, server, sdk } = await build(this.factory, { era: 'modern', authInfo, requestInfo }, request)
    if (!answer.isOpen) return
    // A signal for every request is costly. Closing the server aborts its call, and one not yet begun finds this signal.
    answer.onDrop(() => {
      Object.defineProperty(requestInfo, 'signal', { value: AbortSignal.abort() })
      server.close().catch(server.onerror)
    })
    shield(server, method)
    // The SDK leaves a call unanswered when its result cannot be serialized.
    logErrors(server, log, (error) => error.message.startsWith('Failed to send response') && conclude(answer, log, Promise.reject(error)))
    Object.assign(requestInfo, { [kProduct]: product })
    await pump(await this.#handlerOf(sdk).fetch(requestInfo, { parsedBody: body, authInfo }), answer)
  }

  async close (): Promise<void> {
    for (const handler of this.#handlers.values()) await handler.close()
  }

  #handlerOf (sdk: Sdk): McpHttpHandler {
    const handler = this.#handlers.get(sdk) ?? sdk.createMcpHandler(({ requestInfo }) => (requestInfo as WithProduct)[kProduct], {
      legacy: 'reject',
      bus: this.bus,
      keepAliveMs: 0,
      maxSubscriptions: MAX_LISTEN_STREAMS,
      onerror: (error) => this.log.info({ err: error }, 'MCP SDK reported an error')
    })
    this.#handlers.set(sdk, handler)
    return handler
  }
}
