import { METHOD_NOT_FOUND } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty, quote } from '../../protocol/json.js'
import { checkLogLevel } from '../../protocol/log-levels.js'
import { LOG_LEVEL_KEY } from '../../protocol/meta.js'
import type { WholeFrame } from '../../response/sink.js'
import type { Call } from '../../session/call.js'
import type { Caller } from '../../session/caller.js'
import type { Connection, Watch, Watcher } from '../../session/engine.js'
import type { HeaderIndex } from '../header-index.js'
import { withoutEnvelope } from './envelope.js'
import { Exchange } from './exchange.js'
import type { OldServer } from './old-server.js'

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

  constructor (private readonly server: OldServer, private readonly headers: HeaderIndex) {
    server.onClose = () => this.onClose?.()
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    // These get "Method not found", whatever the handshake era would say of their params.
    if (HANDSHAKE_ONLY.has(objectOrEmpty(messages[0]).method as string)) return undefined
    await this.headers.check(messages[0], caller, (params) =>
      this.server.ask(caller, 'tools/list', withoutEnvelope(params)))
    return this.server.connection.admit(messages, caller)
  }

  call (call: Call): void {
    const { message: { method }, leg, params } = call
    if (HANDSHAKE_ONLY.has(method)) {
      throw new JsonRpcError(METHOD_NOT_FOUND, `Method not found: ${quote(method)}`)
    }
    const logLevel = objectOrEmpty(params._meta)[LOG_LEVEL_KEY]
    if (logLevel !== undefined) checkLogLevel(logLevel, `params/_meta/${LOG_LEVEL_KEY}`)
    if (method !== 'server/discover') return new Exchange(this.server, call).start()

    const { capabilities, instructions } = this.server.description
    // The tasks of 2025-11-25 are not those of the modern era's extension.
    const { tasks, ...modern } = objectOrEmpty(capabilities)
    this.server.succeed(call, { supportedVersions: leg.revisions, capabilities: modern, instructions })
  }

  /** A modern client's notification belongs to no connection, so there is nobody to tell. */
  receive (_message: JsonObject): void {}

  async watch (watcher: Watcher, caller: Caller): Promise<Watch> {
    const { server } = this
    const uris: string[] = []
    for (const uri of watcher.uris.slice(0, MAX_SUBSCRIPTIONS)) {
      if ((await server.ask(caller, 'resources/subscribe', { uri })).result) uris.push(uri)
    }
    const remove = server.announcements.add(watcher)
    const stop = (): void => {
      remove()
      for (const uri of uris.filter((uri) => !server.announcements.isWatched(uri))) {
        // It rejects only if the server has closed, and then there is nothing left to undo.
        server.ask(caller, 'resources/unsubscribe', { uri }).catch(() => {})
      }
    }
    return { uris, stop }
  }

  close (): void {
    this.server.release()
  }
}
