import type { Connection, OpenContext } from '../../call/backend.js'
import type { Call } from '../../call/call.js'
import type { Caller } from '../../call/caller.js'
import { LIST_NAMES } from '../../protocol/events.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { isInitialize } from '../../protocol/messages.js'
import type { BuiltServer } from './built-server.js'
import { CallTransport } from './transport.js'

/** One of the factory's servers in the handshake era, for a session or for a single POST. */
export class HandshakeConnection implements Connection {
  /** `revisions` are those that the server may agree to, oldest first. */
  private constructor (private readonly transport: CallTransport, private revisions: string[]) {}

  static async open (
    built: BuiltServer, served: readonly string[], context: OpenContext
  ): Promise<Connection> {
    const transport = new CallTransport(built.guard, context)
    if (context.session !== undefined) built.acceptSubscriptions?.()
    context.call?.onAbort(() => transport.closeSoon())
    await transport.connect(built.product)
    const revisions = served.filter((revision) => transport.revisions?.includes(revision) ?? true)
    return new HandshakeConnection(transport, revisions)
  }

  async admit (messages: unknown[], caller: Caller): Promise<void> {
    if (this.revisions.length === 0 && messages.some(isInitialize)) {
      throw new Error('The server\'s supportedProtocolVersions has none of the endpoint\'s ' +
        'versions.handshake.')
    }
    await this.transport.admit(messages, caller)
  }

  readonly handle = (call: Call): Promise<JsonObject> =>
    call.method === 'initialize' ? this.#initialize(call) : this.transport.handle(call)

  receive (notification: JsonObject, caller: Caller): void {
    this.transport.receive(notification, caller)
  }

  close (): void {
    this.transport.closeSoon()
  }

  async #initialize (call: Call): Promise<JsonObject> {
    // The SDK would agree to a revision that the endpoint then refuses.
    const asked = call.params.protocolVersion as string
    const protocolVersion = this.revisions.includes(asked) ? asked : this.revisions.at(-1)
    const result = await this.transport.handle(call, { ...call.params, protocolVersion })
    return this.transport.sessionId === undefined ? withoutAnnouncements(result) : result
  }
}

/** With no session there is no stream on which changes could be announced. */
function withoutAnnouncements (result: JsonObject): JsonObject {
  const capabilities = { ...objectOrEmpty(result.capabilities) }
  for (const list of LIST_NAMES) {
    const { listChanged, subscribe, ...rest } = objectOrEmpty(capabilities[list])
    if (list in capabilities) capabilities[list] = rest
  }
  return { ...result, capabilities }
}
