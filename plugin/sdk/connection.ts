import { isInitializeRequest, type JSONRPCMessage, parseJSONRPCMessage, type RequestId, type Server } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger } from 'fastify'
import type { SdkFactory } from '../../types/sdk.js'
import { refusal } from '../classify/refusal.js'
import { NOT_A_MESSAGE } from '../endpoint/gates.js'
import { Refused } from '../endpoint/refuse.js'
import { quote } from '../protocol/json.js'
import { messagesOf, requestIds } from '../protocol/messages.js'
import { build, logErrors } from './build.js'
import { type Caller, type Exchange, toWebRequest } from './exchange.js'
import { CANCELLED, isStream, pump } from './pump.js'
import { shield } from './shield.js'
import type { Transport } from './transport.js'

/** What the handshake leg of one endpoint builds its servers from. */
export interface Blueprint {
  factory: SdkFactory
  revisions: readonly string[]
  log: FastifyBaseLogger
}

/** One of the factory's servers on a handshake-era transport, for a session or for a single request. */
export class Connection {
  private constructor (readonly server: Server, readonly transport: Transport, private readonly revisions: readonly string[]) {}

  static async open ({ factory, revisions, log }: Blueprint, transport: Transport, exchange: Exchange, caller: Required<Caller>): Promise<Connection> {
    const context = { era: 'legacy', authInfo: exchange.authInfo, requestInfo: toWebRequest(exchange, caller) } as const
    const { product, server } = await build(factory, context, caller.request)
    logErrors(server, log)
    await product.connect(transport)
    return new Connection(server, transport, revisions.filter((revision) => transport.revisions.includes(revision)))
  }

  async serve (exchange: Exchange, caller: Caller): Promise<void> {
    // The SDK allows one GET stream. The newer one wins, since the older may be a connection that died unnoticed.
    if (exchange.method === 'GET') this.transport.closeStandaloneSSEStream()
    const messages = exchange.method === 'POST' ? messagesOf(exchange.body).map((message) => this.#adapt(message)) : []
    const request = toWebRequest(exchange, caller)
    const ids = this.#claimIds(messages)
    const shields = messages.map((message) => 'id' in message && 'method' in message ? shield(this.server, message.method) : undefined)
    const response = await this.transport.handleRequest(request, { parsedBody: messages, authInfo: exchange.authInfo })
    for (const remove of shields) remove?.()
    if (!isStream(response)) for (const id of ids) this.transport.calls.delete(id)
    if (response.ok) for (const message of messages) this.#endIfCancelled(message)
    await pump(response, caller.sink)
  }

  #adapt (sent: unknown): JSONRPCMessage {
    const message = checkMessage(sent)
    if (!('method' in message) || message.method !== 'initialize') return this.transport.withServerIds(message)
    if (!isInitializeRequest(message)) {
      throw new Refused(refusal('invalid-params', 'Invalid params: initialize needs protocolVersion, capabilities, and clientInfo with name and version.'))
    }
    // The SDK would agree to a revision that the endpoint then refuses.
    const asked = message.params.protocolVersion
    const protocolVersion = this.revisions.includes(asked) ? asked : this.revisions.at(-1)
    if (protocolVersion === undefined) throw new Error('The server\'s supportedProtocolVersions has none of the endpoint\'s versions.handshake.')
    return { ...message, params: { ...message.params, protocolVersion } }
  }

  /** The SDK routes responses by id, so a second call with one id would get the first one's answer. */
  #claimIds (messages: JSONRPCMessage[]): RequestId[] {
    const ids = requestIds(messages)
    const taken = ids.find((id, index) => this.transport.calls.has(id) || ids.indexOf(id) !== index)
    if (taken !== undefined) throw new Refused(refusal('duplicate-id', `A request with the id ${quote(String(taken))} is still in flight.`))
    for (const id of ids) this.transport.calls.add(id)
    return ids
  }

  /** The SDK aborts a cancelled call but keeps its stream open for a response that will never come. */
  #endIfCancelled (message: JSONRPCMessage): void {
    if (!('method' in message) || message.method !== 'notifications/cancelled') return
    const id = message.params?.requestId as RequestId
    if (this.transport.calls.has(id)) this.transport.send({ jsonrpc: '2.0', id, error: CANCELLED }).catch(this.server.onerror)
  }
}

/** The SDK's own refusal has no id, and calls this a parse error. */
function checkMessage (message: unknown): JSONRPCMessage {
  try {
    return parseJSONRPCMessage(message)
  } catch {
    throw new Refused(refusal('invalid-message', `${NOT_A_MESSAGE} It has no other keys.`))
  }
}
