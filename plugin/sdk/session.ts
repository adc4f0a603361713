import { isSpecType, ProtocolError, type ServerEvent } from '@modelcontextprotocol/server'
import type { Part } from '../answer/sink.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { isObject, objectOrEmpty } from '../protocol/json.js'
import type { Stored } from './cluster.js'
import { type Blueprint, Connection } from './connection.js'
import { type Caller, type Exchange, SESSION_HEADER } from './exchange.js'
import type { SessionState } from './session-state.js'
import { Transport } from './transport.js'

/** What a session needs from `Sessions`. */
export interface Keeper extends Blueprint {
  idleTimeout: number
  save (session: Session): Promise<void>
  end (session: Session): void
}

/** One handshake-era session at its home. */
export class Session implements Stored {
  /** Whether the client has its id, and a cluster its record. */
  isEstablished = false
  /** Whether this copy was closed while the session goes on elsewhere. */
  isEvicted = false
  /** Settles once a rebuilt session can serve. */
  ready: Promise<void> | undefined
  #connection: Connection | undefined
  #exchanges = 0
  #isClosed = false
  readonly #idleTimer: NodeJS.Timeout

  constructor (readonly id: string, readonly owner: string, private readonly told: SessionState, private readonly keeper: Keeper) {
    this.#idleTimer = setTimeout(() => this.isBusy ? this.#touch() : keeper.end(this), keeper.idleTimeout).unref()
  }

  get state (): string {
    return this.told.toString()
  }

  /** A call goes on when its client disconnects, so open exchanges alone do not tell. */
  get isCalling (): boolean {
    return Boolean(this.#connection?.transport.calls.size)
  }

  get isBusy (): boolean {
    return !this.isEstablished || this.#exchanges > 0 || this.isCalling
  }

  /** Runs the client's `initialize`. The part has the session's id among its headers if the server agreed. */
  async begin (exchange: Exchange, caller: Required<Caller>): Promise<Part & { type: 'whole' }> {
    await this.#connect(exchange, caller, false)
    const answer = await this.#ask(exchange, caller, exchange.body)
    const { result } = objectOrEmpty(JSON.parse(answer.text))
    if (!isObject(result)) return answer
    this.told.initialize.protocolVersion = result.protocolVersion
    return { ...answer, headers: { ...answer.headers, [SESSION_HEADER]: this.id } }
  }

  /** Tells a new server what the client told the old one. Resolves to false if it does not accept the `initialize`. */
  async rebuild (exchange: Exchange, caller: Required<Caller>): Promise<boolean> {
    if (!isSpecType.InitializeRequestParams(this.told.initialize)) return false
    await this.#connect(exchange, caller, true)
    const replay = async (method: string, params: unknown): Promise<boolean> => {
      const { error } = objectOrEmpty(JSON.parse((await this.#ask(exchange, caller, { jsonrpc: '2.0', id: 0, method, params })).text))
      // A fault may pass, so it must not cost the session anything. A refusal stands.
      if (objectOrEmpty(error).code === INTERNAL_ERROR) throw new Error(`The server failed on ${method} while a session was rebuilt.`)
      return error === undefined
    }
    if (!await replay('initialize', this.told.initialize)) return false
    await this.#ask(exchange, caller, { jsonrpc: '2.0', method: 'notifications/initialized' })
    if (this.told.logLevel !== undefined) await replay('logging/setLevel', { level: this.told.logLevel })
    for (const uri of this.told.subscriptions) {
      if (!await replay('resources/subscribe', { uri })) this.told.subscriptions.delete(uri)
    }
    return true
  }

  async serve (exchange: Exchange, caller: Caller): Promise<void> {
    this.#exchanges++
    try {
      await (this.#connection as Connection).serve(exchange, caller)
    } finally {
      this.#exchanges--
      this.#touch()
    }
  }

  notify (event: ServerEvent): void {
    if (!this.isEstablished || (event.kind === 'resource_updated' && !this.told.subscriptions.has(event.uri))) return
    const { server } = this.#connection as Connection
    const capabilities = server.getCapabilities()
    const list = event.kind.split('_')[0] as 'tools' | 'prompts' | 'resources'
    if (event.kind === 'resource_updated') server.sendResourceUpdated({ uri: event.uri }).catch(server.onerror)
    else if (capabilities[list]?.listChanged) server.notification({ method: `notifications/${list}/list_changed` }).catch(server.onerror)
  }

  /** Aborts the calls in flight and ends the streams. */
  close (): void {
    this.#isClosed = true
    clearTimeout(this.#idleTimer)
    this.#connection?.transport.close().catch(this.#connection.server.onerror)
  }

  async #connect (exchange: Exchange, caller: Required<Caller>, rebuilt: boolean): Promise<void> {
    const transport = new Transport(this.id, rebuilt)
    transport.onanswer = () => this.#touch()
    // The server's own code may close it.
    transport.onclose = () => { if (!this.#isClosed) this.keeper.end(this) }
    this.#connection = await Connection.open(this.keeper, transport, exchange, caller)
    if (this.#isClosed) this.close()
    this.told.follow(this.#connection.server, async () => {
      if (!this.isEstablished) return
      await this.keeper.save(this).catch((error: Error) => { throw new ProtocolError(INTERNAL_ERROR, error.message) })
    })
  }

  /** Sends one message to the server, and gives its response as JSON in place of a stream. */
  async #ask (exchange: Exchange, caller: Caller, body: unknown): Promise<Part & { type: 'whole' }> {
    let answer: (Part & { type: 'whole' }) | undefined
    const put = (part: Part): void => {
      if (part.type === 'whole') answer = part
      if (part.type === 'message' && part.id !== undefined) {
        answer = { type: 'whole', status: 200, headers: { 'content-type': 'application/json' }, text: part.json }
      }
    }
    const headers = { ...exchange.headers, [SESSION_HEADER]: this.id }
    await this.serve({ ...exchange, method: 'POST', headers, body }, { ...caller, sink: { put, drained: async () => {}, onDrop: () => {} } })
    if (answer === undefined) throw new Error('The server closed before it answered.')
    return answer
  }

  #touch (): void {
    if (!this.#isClosed) this.#idleTimer.refresh()
  }
}
