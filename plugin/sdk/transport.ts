import { randomUUID } from 'node:crypto'
import {
  type JSONRPCMessage, type RequestId, type TransportSendOptions, WebStandardStreamableHTTPServerTransport
} from '@modelcontextprotocol/server'

/** The SDK's transport, which also keeps track of the calls in flight. */
export class Transport extends WebStandardStreamableHTTPServerTransport {
  readonly calls = new Set<RequestId>()
  /** The revisions that the connected server speaks. */
  revisions: readonly string[] = []
  onanswer: (() => void) | undefined
  /**
   * A rebuilt server numbers its requests from 0 again. Without this prefix on their ids, a user's late answer
   * to the old server's question would pass for the answer to a new one.
   */
  readonly #idPrefix: string | undefined

  constructor (sessionId: string | undefined, rebuilt: boolean) {
    super({ sessionIdGenerator: sessionId === undefined ? undefined : () => sessionId, keepAliveMs: 0 })
    if (rebuilt) this.#idPrefix = `${randomUUID().slice(0, 8)}:`
  }

  override setSupportedProtocolVersions (revisions: string[]): void {
    super.setSupportedProtocolVersions(revisions)
    this.revisions = revisions
  }

  override async send (message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if ('method' in message) return super.send(this.#withClientIds(message), options)
    this.calls.delete(message.id as RequestId)
    this.onanswer?.()
    return super.send(message, options)
  }

  /** Undoes the prefix on a client's response. A response without it matches no request. */
  withServerIds (message: JSONRPCMessage): JSONRPCMessage {
    if (this.#idPrefix === undefined || 'method' in message) return message
    const id = String(message.id)
    return { ...message, id: id.startsWith(this.#idPrefix) ? Number(id.slice(this.#idPrefix.length)) : -1 }
  }

  #withClientIds (message: Extract<JSONRPCMessage, { method: string }>): JSONRPCMessage {
    if (this.#idPrefix === undefined) return message
    if ('id' in message) return { ...message, id: this.#idPrefix + message.id }
    if (message.method !== 'notifications/cancelled') return message
    return { ...message, params: { ...message.params, requestId: this.#idPrefix + message.params?.requestId } }
  }
}
