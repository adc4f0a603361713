import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { Transport } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import { UNSUPPORTED_VERSION } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../../../protocol/json.js'
import { isRequest } from '../../../protocol/messages.js'
import { CAPABILITIES_KEY, CLAIM_KEY } from '../../../protocol/meta.js'
import { MODERN_REVISIONS } from '../../../protocol/revisions.js'
import type { WholeFrame } from '../../../http/sink.js'
import type { Call } from '../../../sessions/call.js'
import type { Caller } from '../../../sessions/caller.js'
import type { Connection, LegSettings, Watch, Watcher } from '../../../sessions/engine.js'
import { Announcements } from '../announcements.js'
import { askQuietly } from '../ask.js'
import { HeaderIndex } from '../header-index.js'
import { CallTransport } from '../transport.js'
import type { Guard } from '../guard.js'
import type { V2Server } from './index.js'

/** One server of SDK 2.x for many modern calls. */
export class SharedConnection implements Connection {
  onClose: (() => void) | undefined
  readonly #transport: CallTransport
  readonly #headers = new HeaderIndex()
  readonly #announcements = new Announcements(this.#headers)

  private constructor (private readonly guard: Guard, private readonly leg: LegSettings) {
    this.#transport = new CallTransport(guard, {
      send: (json) => { this.#announcements.take(JSON.parse(json)) },
      end: () => {
        this.#announcements.end()
        this.onClose?.()
      }
    })
  }

  static async open (built: V2Server, leg: LegSettings): Promise<Connection> {
    const connection = new SharedConnection(built.guard, leg)
    await enterModernEra(built)
    await connection.#transport.connect(built.product)
    return connection
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    // It gets "Method not found", whatever the handshake era would say of its params.
    if (objectOrEmpty(messages[0]).method === 'initialize') return undefined
    const challenge = await this.#transport.admit(messages, caller)
    const [message] = messages
    if (!isRequest(message) || message.method !== 'tools/call') return challenge
    const params = objectOrEmpty(message.params)
    await this.#headers.check(params, caller, (page) =>
      askQuietly(this, this.leg, caller, 'tools/list', { ...page, _meta: params._meta }))
    return challenge
  }

  call (call: Call): void {
    const { body } = call.caller.sent
    // What the layer asks in a client's name, as for a listen stream, has not been admitted.
    if (call.message !== body) this.guard.check(body)
    // The SDK checks the revision only as a connection opens.
    const requested = objectOrEmpty(call.params._meta)[CLAIM_KEY] as string
    if (!MODERN_REVISIONS.includes(requested)) {
      const cause = `Unsupported protocol version: ${requested}`
      throw new JsonRpcError(UNSUPPORTED_VERSION, cause, { supported: MODERN_REVISIONS, requested })
    }
    this.#transport.deliverCall(call, call.params)
  }

  /** A client's notification could be about any caller's request, so none is passed on. */
  receive (): void {}

  async watch (watcher: Watcher): Promise<Watch> {
    return { uris: watcher.uris, stop: this.#announcements.add(watcher) }
  }

  close (): void {
    this.#transport.closeSoon()
  }
}

/**
 * `serveStdio` is the SDK's one public way to put a server into the modern era for good. It would
 * then connect it to a transport that drops each call's auth and request, so that step is skipped.
 */
function enterModernEra ({ product, sdk }: V2Server): Promise<void> {
  const serve: typeof serveStdio = sdk === imported
    ? serveStdio
    : createRequire(import.meta.url)('@modelcontextprotocol/server/stdio').serveStdio
  return new Promise((resolve, reject) => {
    const { connect } = product
    product.connect = async () => {
      product.connect = connect
      resolve()
    }
    const nothing = async (): Promise<void> => {}
    const transport: Transport = { start: nothing, send: nothing, close: nothing }
    serve(() => product, { transport, onerror: reject })
    const params = { _meta: { [CLAIM_KEY]: MODERN_REVISIONS[0], [CAPABILITIES_KEY]: {} } }
    transport.onmessage?.({ jsonrpc: '2.0', id: 0, method: 'server/discover', params })
  })
}
