import { METHOD_NOT_FOUND } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { objectOrEmpty, quote } from '../../../protocol/json.js'
import { checkLogLevel } from '../../../protocol/log-levels.js'
import { isRequest } from '../../../protocol/messages.js'
import { LOG_LEVEL_KEY } from '../../../protocol/meta.js'
import { stringAt } from '../../../protocol/params.js'
import type { WholeFrame } from '../../../http/sink.js'
import type { Call } from '../../../sessions/call.js'
import type { Caller } from '../../../sessions/caller.js'
import type { Connection, Watch, Watcher } from '../../../sessions/engine.js'
import { heldCallIsGone } from '../../../sessions/residents.js'
import type { HeaderCheck } from '../header-index.js'
import { Exchange } from './exchange.js'
import type { OldServer } from './old-server.js'
import { Subscriptions } from './subscriptions.js'

/** The modern era has dropped these, and a shared server must not take them from one caller. */
const HANDSHAKE_ONLY = new Set([
  'initialize', 'ping', 'logging/setLevel', 'resources/subscribe', 'resources/unsubscribe',
  'tasks/get', 'tasks/list', 'tasks/result', 'tasks/cancel'
])
/** The server is asked for each URI in turn. A client learns which of its URIs were taken. */
const MAX_SUBSCRIPTIONS = 1000

/** Gives the modern era to a server that knows only the handshake era. */
export class Translator implements Connection {
  onClose: (() => void) | undefined
  #subscriptions: Subscriptions | undefined

  constructor (private readonly server: OldServer, private readonly headers: HeaderCheck) {
    server.onClose = () => this.onClose?.()
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    // These get "Method not found", whatever the handshake era would say of their params.
    if (HANDSHAKE_ONLY.has(objectOrEmpty(messages[0]).method as string)) return undefined
    const challenge = await this.server.connection.admit(messages, caller)
    const [message] = messages
    if (!isRequest(message) || message.method !== 'tools/call') return challenge
    await this.headers.check(objectOrEmpty(message.params), caller, (page) =>
      this.server.ask(caller, 'tools/list', page))
    return challenge
  }

  call (call: Call): void {
    const { message: { method }, leg, params } = call
    if (HANDSHAKE_ONLY.has(method)) {
      throw new JsonRpcError(METHOD_NOT_FOUND, `Method not found: ${quote(method)}`)
    }
    const logLevel = objectOrEmpty(params._meta)[LOG_LEVEL_KEY]
    if (logLevel !== undefined) checkLogLevel(logLevel, `params/_meta/${LOG_LEVEL_KEY}`)
    // Such a server gives out no state, so a retry that has come this far must not run it again.
    if (params.requestState !== undefined) {
      stringAt('requestState', params.requestState)
      throw heldCallIsGone()
    }
    if (method !== 'server/discover') return new Exchange(this.server, call).start()

    const { capabilities: declared, instructions } = this.server.description
    // The tasks of 2025-11-25 are not those of the modern era's extension.
    const { tasks, ...capabilities } = objectOrEmpty(declared)
    this.server.succeed(call, { supportedVersions: leg.revisions, capabilities, instructions })
  }

  /** A modern client's notification belongs to no connection, so there is nobody to tell. */
  receive (): void {}

  async watch (watcher: Watcher, caller: Caller): Promise<Watch> {
    const subscriptions = this.#subscriptions ??= new Subscriptions(this.server)
    const uris: string[] = []
    const unsubscribe = (): void => {
      for (const uri of uris) subscriptions.remove(uri, caller)
    }
    try {
      for (const uri of watcher.uris.slice(0, MAX_SUBSCRIPTIONS)) {
        if (await subscriptions.add(uri, caller)) uris.push(uri)
      }
    } catch (error) {
      unsubscribe()
      throw error
    }
    const remove = this.server.announcements.add(watcher)
    const stop = (): void => {
      remove()
      unsubscribe()
    }
    return { uris, stop }
  }

  close (): void {
    this.server.release()
  }
}
