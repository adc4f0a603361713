import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { refusal } from '../../../classify/refusal.js'
import { Refused } from '../../../endpoint/refuse.js'
import { METHOD_NOT_FOUND } from '../../../protocol/codes.js'
import { type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { CAPABILITIES_KEY } from '../../../protocol/meta.js'
import { toModernResult } from '../../../protocol/results.js'
import { HANDSHAKE_REVISIONS } from '../../../protocol/revisions.js'
import { interrupted } from '../../../http/sink.js'
import type { ServerResponse } from '../../../sessions/call-group.js'
import type { Call } from '../../../sessions/call.js'
import type { Caller } from '../../../sessions/caller.js'
import type { LegSettings } from '../../../sessions/engine.js'
import { Announcements } from '../announcements.js'
import { askQuietly, quietLeg } from '../ask.js'
import type { BuiltServer } from '../build.js'
import { HandshakeConnection } from '../handshake.js'
import type { HeaderCheck } from '../header-index.js'
import { ANY_CLIENT, type Client, clientOf } from './envelope.js'
import type { Exchange } from './exchange.js'

interface Running { server: OldServer, client: Client, exchange?: Exchange }

/** Whose code a shared server is running. Node pays for this only once a server is shared. */
const running = new AsyncLocalStorage<Running>()

/** A server of the handshake era, which has been initialized for modern callers. */
export class OldServer {
  readonly connection: HandshakeConnection
  /** Its result for `initialize`. */
  description: JsonObject = {}
  onClose: (() => void) | undefined
  /** Its calls that have not ended, by the progress token that each was given. */
  readonly exchanges = new Map<unknown, Exchange>()
  readonly announcements: Announcements
  readonly leg: LegSettings
  readonly #nobody: Caller
  #isReleased = false

  constructor (
    private readonly built: BuiltServer,
    leg: LegSettings,
    headers: HeaderCheck,
    private readonly isShared: boolean
  ) {
    this.leg = { ...quietLeg(leg), era: 'handshake' }
    this.#nobody = nobodyOn(leg)
    this.announcements = new Announcements(headers)
    this.connection = new HandshakeConnection(built, HANDSHAKE_REVISIONS, {
      // Such a server may keep what belongs to one client under this id.
      id: randomUUID(),
      send: (json) => this.#takeUnrelated(JSON.parse(json)),
      end: () => {
        this.announcements.end()
        this.onClose?.()
      }
    })
  }

  async open (caller: Caller): Promise<void> {
    // This also ends what the server has been asked so far, and may never answer.
    if (!this.isShared) caller.sink.onDrop(() => this.release())
    await this.connection.open()
    try {
      if (this.isShared) await this.#initialize(this.#nobody, ANY_CLIENT)
      else await this.#initialize(caller, clientOf(caller))
    } catch (error) {
      this.connection.close()
      throw error
    }
    if (this.isShared) this.#showEachCallItsClient()
  }

  /** Runs `work` so that all that the server does because of it counts as this caller's. */
  runFor<Result> (caller: Caller, exchange: Exchange | undefined, work: () => Result): Result {
    if (!this.isShared) return work()
    return running.run({ server: this, client: clientOf(caller), exchange }, work)
  }

  ask (caller: Caller, method: string, params: JsonObject): Promise<ServerResponse> {
    return this.runFor(caller, undefined, () => this.#ask(caller, method, params))
  }

  succeed (call: Call, result: JsonObject): void {
    const modern = toModernResult(result, call.message.method, this.description.serverInfo)
    call.succeedWith(modern, () => JSON.stringify(modern))
  }

  /** Answers a request of the server that no client will see. */
  decline ({ id, method }: JsonObject): void {
    const error = { code: METHOD_NOT_FOUND, message: 'No client can be asked for this now.' }
    const response = { jsonrpc: '2.0', id, ...(method === 'ping' ? { result: {} } : { error }) }
    // Its `send` returns first, and a server that asks in a loop lets others have their turn.
    setImmediate(() => this.connection.receive(response, this.#nobody))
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

  async #initialize (caller: Caller, { logLevel, ...client }: Client): Promise<void> {
    const { result, error } = await this.#ask(caller, 'initialize', client)
    if (result === undefined) {
      // Only the server knows what it makes of a client's capabilities.
      const plain = { ...client, capabilities: {} }
      if (!this.isShared && (await this.#ask(caller, 'initialize', plain)).result) {
        const cause = `The server does not accept this params._meta["${CAPABILITIES_KEY}"].`
        throw new Refused(refusal('invalid-envelope', cause))
      }
      throw new Error(`The server refused to be initialized: ${JSON.stringify(error)}`)
    }
    this.description = result
    this.connection.receive({ jsonrpc: '2.0', method: 'notifications/initialized' }, caller)
    // Each call's own level is applied on the way out.
    if (logLevel !== undefined && objectOrEmpty(result.capabilities).logging !== undefined) {
      await this.#ask(caller, 'logging/setLevel', { level: 'debug' })
    }
  }

  #ask (caller: Caller, method: string, params: JsonObject): Promise<ServerResponse> {
    return askQuietly(this.connection, this.leg, caller, method, params).catch((error: unknown) => {
      // A server that we have closed is not at fault, so nothing is logged.
      throw this.#isReleased ? new Refused(interrupted('The server was closed.')) : error
    })
  }

  /** Most servers do not say which call a message belongs to. */
  #takeUnrelated (message: JsonObject): Promise<void> {
    if (this.announcements.take(message)) return nextTurn()
    const exchange = message.method === 'notifications/progress'
      ? this.exchanges.get(objectOrEmpty(message.params).progressToken)
      : this.#currentExchange()
    if (exchange !== undefined) return exchange.take(message)
    if (message.id !== undefined) this.decline(message)
    return nextTurn()
  }

  #currentExchange (): Exchange | undefined {
    if (!this.isShared) return this.exchanges.values().next().value
    const exchange = this.#running()?.exchange
    return exchange?.isOver ? undefined : exchange
  }

  /** A tool of one shared server may cause another to send something. */
  #running (): Running | undefined {
    const store = running.getStore()
    return store?.server === this ? store : undefined
  }

  /**
   * Every SDK keeps the one client that it expects in these private fields, and has no public way
   * to change them. A server without them sees `ANY_CLIENT`, and its requests are still checked.
   */
  #showEachCallItsClient (): void {
    const { server } = this.built
    const fields = { _clientCapabilities: 'capabilities', _clientVersion: 'clientInfo' } as const
    for (const [field, part] of Object.entries(fields)) {
      if (!Object.hasOwn(server, field)) continue
      Object.defineProperty(server, field, {
        get: () => (this.#running()?.client ?? ANY_CLIENT)[part]
      })
    }
  }
}

/** For what is said in no caller's name. A server must not keep, or see, its first caller's. */
function nobodyOn ({ log }: LegSettings): Caller {
  const sent = { method: 'POST', url: 'http://localhost/', headers: {}, body: {} }
  // The calls that the engine makes itself have sinks of their own.
  return { sent, log } as Caller
}
