import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { METHOD_NOT_FOUND } from '../../protocol/codes.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { toModernResult } from '../../protocol/results.js'
import { HANDSHAKE_REVISIONS } from '../../protocol/revisions.js'
import type { ServerResponse } from '../../session/call-group.js'
import type { Call } from '../../session/call.js'
import type { Caller } from '../../session/caller.js'
import type { LegSettings } from '../../session/engine.js'
import { Announcements } from '../announcements.js'
import { askQuietly, quietLeg } from '../ask.js'
import type { BuiltServer } from '../build.js'
import { HandshakeConnection } from '../handshake.js'
import type { HeaderIndex } from '../header-index.js'
import { ANY_CLIENT, type Client, clientOf } from './envelope.js'
import type { Exchange } from './exchange.js'

/** Whose code a shared server is running. Node pays for this only once a server is shared. */
const running = new AsyncLocalStorage<{ server: OldServer, client: Client, exchange?: Exchange }>()

/** A server of the handshake era, which has been initialized for modern callers. */
export class OldServer {
  connection!: HandshakeConnection
  /** Its result for `initialize`. */
  description: JsonObject = {}
  onClose: (() => void) | undefined
  /** Its calls that have not ended, by the progress token that each was given. */
  readonly exchanges = new Map<unknown, Exchange>()
  readonly announcements: Announcements
  readonly leg: LegSettings
  #isReleased = false

  constructor (leg: LegSettings, headers: HeaderIndex, private readonly isShared: boolean) {
    this.leg = { ...quietLeg(leg), era: 'handshake' }
    this.announcements = new Announcements(headers)
  }

  async open (built: BuiltServer, caller: Caller): Promise<void> {
    const { logLevel, ...client } = this.isShared ? ANY_CLIENT : clientOf(caller)
    this.connection = await HandshakeConnection.open(built, HANDSHAKE_REVISIONS, {
      // Such a server may keep what belongs to one client under this id.
      id: randomUUID(),
      send: (json) => this.#takeUnrelated(JSON.parse(json), caller),
      end: () => {
        this.announcements.end()
        this.onClose?.()
      }
    })
    const ask = askQuietly.bind(null, this.connection, this.leg, caller)
    const { result, error } = await ask('initialize', client)
    if (result === undefined) {
      this.connection.close()
      throw new Error(`The server refused to be initialized: ${String(error?.message)}`)
    }
    this.description = result
    this.connection.receive({ jsonrpc: '2.0', method: 'notifications/initialized' }, caller)
    // Each call's own level is applied on the way out.
    if (logLevel !== undefined && objectOrEmpty(result.capabilities).logging !== undefined) {
      await ask('logging/setLevel', { level: 'debug' })
    }
    if (this.isShared) this.#showEachCallItsClient(built.server)
  }

  /** Runs `work` so that all that the server does because of it counts as this caller's. */
  runFor<Result> (caller: Caller, exchange: Exchange | undefined, work: () => Result): Result {
    if (!this.isShared) return work()
    return running.run({ server: this, client: clientOf(caller), exchange }, work)
  }

  ask (caller: Caller, method: string, params: JsonObject): Promise<ServerResponse> {
    return this.runFor(caller, undefined, () =>
      askQuietly(this.connection, this.leg, caller, method, params))
  }

  succeed (call: Call, result: JsonObject): void {
    const modern = toModernResult(result, call.message.method, this.description.serverInfo)
    call.succeed(JSON.stringify(modern), modern)
  }

  /** Answers a request of the server that no client will see. */
  decline ({ id, method }: JsonObject, caller: Caller): void {
    const error = { code: METHOD_NOT_FOUND, message: 'No client can be asked for this now.' }
    const response = method === 'ping' ? { result: {} } : { error }
    // The server may not be ready for a response until its `send` has returned.
    queueMicrotask(() => this.connection.receive({ jsonrpc: '2.0', id, ...response }, caller))
  }

  /** A server that was made for one request stays for as long as that call is held. */
  release (): void {
    this.#isReleased = true
    if (this.isShared || this.exchanges.size === 0) this.connection.close()
  }

  forget (token: unknown): void {
    this.exchanges.delete(token)
    if (this.#isReleased) this.release()
  }

  /** Most servers do not say which call a message belongs to. */
  #takeUnrelated (message: JsonObject, caller: Caller): void {
    if (this.announcements.take(message)) return
    const exchange = message.method === 'notifications/progress'
      ? this.exchanges.get(objectOrEmpty(message.params).progressToken)
      : this.#currentExchange()
    if (exchange !== undefined) exchange.take(message)
    else if (message.id !== undefined) this.decline(message, caller)
  }

  #currentExchange (): Exchange | undefined {
    if (!this.isShared) return this.exchanges.values().next().value
    const store = running.getStore()
    return store?.server === this && !store.exchange?.isOver ? store.exchange : undefined
  }

  /**
   * Every SDK keeps the one client that it expects in these private fields, and has no public way
   * to change them. A server without them sees `ANY_CLIENT`, and its requests are still checked.
   */
  #showEachCallItsClient (server: object): void {
    const fields = { _clientCapabilities: 'capabilities', _clientVersion: 'clientInfo' } as const
    for (const [field, part] of Object.entries(fields)) {
      if (!Object.hasOwn(server, field)) continue
      Object.defineProperty(server, field, {
        get: () => (running.getStore()?.client ?? ANY_CLIENT)[part]
      })
    }
  }
}
