import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { Transport } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import { objectOrEmpty } from '../../protocol/json.js'
import { CAPABILITIES_KEY, CLAIM_KEY } from '../../protocol/meta.js'
import type { WholeFrame } from '../../response/sink.js'
import type { Call } from '../../session/call.js'
import type { Caller } from '../../session/caller.js'
import type { Connection, LegSettings, Watch, Watcher } from '../../session/engine.js'
import { Announcements } from '../announcements.js'
import { askQuietly } from '../ask.js'
import { HeaderIndex } from '../header-index.js'
import { CallTransport } from '../transport.js'
import type { V2Server } from './index.js'

/** One server of SDK 2.x for many modern calls. */
export class SharedConnection implements Connection {
  onClose: (() => void) | undefined
  readonly #transport: CallTransport
  readonly #headers = new HeaderIndex()
  readonly #announcements = new Announcements(this.#headers)

  private constructor ({ guard }: V2Server, private readonly leg: LegSettings) {
    this.#transport = new CallTransport(guard, {
      send: (json) => this.#announcements.take(JSON.parse(json)),
      end: () => {
        this.#announcements.end()
        this.onClose?.()
      }
    })
  }

  static async open (built: V2Server, leg: LegSettings): Promise<Connection> {
    const connection = new SharedConnection(built, leg)
    await enterModernEra(built, leg.revisions[0])
    await built.product.connect(connection.#transport)
    return connection
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    // It gets "Method not found", whatever the handshake era would say of its params.
    if (objectOrEmpty(messages[0]).method === 'initialize') return undefined
    await this.#headers.check(messages[0], caller, (params) =>
      askQuietly(this, this.leg, caller, 'tools/list', params))
    return this.#transport.admit(messages, caller)
  }

  call (call: Call): void {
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
function enterModernEra ({ product, sdk }: V2Server, revision: unknown): Promise<void> {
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
    const params = { _meta: { [CLAIM_KEY]: revision, [CAPABILITIES_KEY]: {} } }
    transport.onmessage?.({ jsonrpc: '2.0', id: 0, method: 'server/discover', params })
  })
}
