import { createRequire } from 'node:module'
import * as imported from '@modelcontextprotocol/server'
import type { Transport } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import {
  type Connection, type Listener, type OpenContext, requestFor, type Watch
} from '../../../call/backend.js'
import type { Call } from '../../../call/call.js'
import type { Caller } from '../../../call/caller.js'
import { NOBODY } from '../../../call/recipient.js'
import { Announcements } from '../../../eras/announcements.js'
import { UNSUPPORTED_VERSION } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { CAPABILITIES_KEY, CLAIM_KEY, SERVER_INFO_KEY } from '../../../protocol/meta.js'
import { MODERN_REVISIONS } from '../../../protocol/revisions.js'
import { CallTransport } from '../transport.js'
import type { V2Server } from './server.js'

/** One server of SDK 2.x for many modern requests. */
export class SharedConnection implements Connection {
  readonly #transport: CallTransport
  readonly #announcements: Announcements | undefined

  private constructor (
    { guard }: V2Server, { scope, onClose }: OpenContext, onToolsChanged: () => void
  ) {
    // A server that was made for one listen stream runs no calls, so it has nothing to announce.
    this.#announcements = scope === 'call' ? undefined : new Announcements(onToolsChanged)
    this.#transport = new CallTransport(guard, {
      session: { ...NOBODY, notify: async (sent) => { this.#announcements?.take(sent) } },
      onClose: () => {
        this.#announcements?.end()
        onClose?.()
      }
    })
  }

  static async open (
    built: V2Server, context: OpenContext, onToolsChanged: () => void
  ): Promise<Connection> {
    const connection = new SharedConnection(built, context, onToolsChanged)
    await enterModernEra(built)
    await connection.#transport.connect(built.product)
    return connection
  }

  async admit (messages: unknown[], caller: Caller): Promise<void> {
    // It gets "Method not found", whatever the handshake era would say of its params.
    if (objectOrEmpty(messages[0]).method === 'initialize') return
    await this.#transport.admit(messages, caller)
  }

  readonly handle = async (call: Call): Promise<JsonObject> => {
    // The SDK checks the revision only as a connection opens.
    const requested = call.revision
    if (MODERN_REVISIONS.includes(requested)) return this.#transport.handle(call)
    const cause = `Unsupported protocol version: ${requested}`
    throw new JsonRpcError(UNSUPPORTED_VERSION, cause, { supported: MODERN_REVISIONS, requested })
  }

  readonly watch = async (call: Call, uris: string[], listener: Listener): Promise<Watch> => {
    const params = { _meta: call.params._meta }
    const result = await requestFor(call.caller, this.handle, 'server/discover', params)
    const capabilities = objectOrEmpty(result.capabilities)
    const serverInfo = objectOrEmpty(result._meta)[SERVER_INFO_KEY]
    return { capabilities, serverInfo, uris, stop: this.#announcements?.add(listener) }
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
