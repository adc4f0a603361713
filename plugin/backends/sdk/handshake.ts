import type { JSONRPCMessage } from '@modelcontextprotocol/server'
import type { JsonObject } from '../../protocol/json.js'
import { isInitialize } from '../../protocol/messages.js'
import type { WholeFrame } from '../../http/sink.js'
import type { Call } from '../../sessions/call.js'
import type { Caller } from '../../sessions/caller.js'
import type { Connection } from '../../sessions/engine.js'
import type { BuiltServer } from './build.js'
import { CallTransport, type TransportPort } from './transport.js'

/** One of the factory's servers in the handshake era, for a session or for a single POST. */
export class HandshakeConnection implements Connection {
  private readonly transport: CallTransport

  /** `revisions` are those that the server may agree to, oldest first. */
  constructor (
    private readonly built: BuiltServer, private revisions: readonly string[], port?: TransportPort
  ) {
    this.transport = new CallTransport(built.guard, port)
    if (port !== undefined) built.acceptSubscriptions?.()
  }

  async open (): Promise<this> {
    const { transport } = this
    await transport.connect(this.built.product)
    this.revisions = this.revisions.filter((it) => transport.revisions?.includes(it) ?? true)
    return this
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    if (this.revisions.length === 0 && messages.some(isInitialize)) {
      throw new Error('The server\'s supportedProtocolVersions has none of the endpoint\'s ' +
        'versions.handshake.')
    }
    return this.transport.admit(messages, caller)
  }

  call (call: Call): void {
    const { method, params } = call.message
    if (method !== 'initialize') return this.transport.deliverCall(call, params)
    // The SDK would agree to a revision that the endpoint then refuses.
    const asked = params?.protocolVersion as string
    const protocolVersion = this.revisions.includes(asked) ? asked : this.revisions.at(-1)
    this.transport.deliverCall(call, { ...params, protocolVersion })
  }

  receive (message: JsonObject, caller: Caller): void {
    // Its id is the client's, which here could be that of another call. A session handles it.
    if (message.method === 'notifications/cancelled') return
    this.transport.deliver(message as JSONRPCMessage, caller)
  }

  close (): void {
    this.transport.closeSoon()
  }
}
