import { randomUUID } from 'node:crypto'
import type { ServerEvent } from '@modelcontextprotocol/server'
import type { SessionOptions } from '../../types/sdk.js'
import type { InFlight } from '../answer/in-flight.js'
import type { Sink } from '../answer/sink.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { Home, Member } from './cluster.js'
import type { Blueprint } from './connection.js'
import { type Caller, type Exchange, SESSION_HEADER } from './exchange.js'
import { MAX_STATE, SessionState } from './session-state.js'
import { SessionTable } from './session-table.js'
import { type Keeper, Session } from './session.js'

const SESSION_ID = /^[\da-f-]{36}$/
/** How often a request follows a session that has just changed its home. */
const MAX_MOVES = 3

const unknown = (): Refused => new Refused(refusal('unknown-session', 'No such session. Begin a new one with initialize and no Mcp-Session-Id.'))
const moving = (): Refused => new Refused(refusal('cluster-unavailable', 'The session is moving to another instance. Try again.'))

/** Begins, finds and ends the sessions of one endpoint, alone or as a member of a cluster. */
export class Sessions implements Home {
  readonly idleTimeout: number
  readonly #table: SessionTable
  readonly #keeper: Keeper

  constructor (blueprint: Blueprint, options: SessionOptions, private readonly inFlight: InFlight, private readonly member: Member | undefined) {
    this.idleTimeout = options.idleTimeout ?? 30 * 60_000
    this.#table = new SessionTable(options)
    this.#keeper = {
      ...blueprint,
      idleTimeout: this.idleTimeout,
      save: async (session) => member?.update(session),
      end: (session) => this.#end(session)
    }
    member?.host(this)
  }

  async begin (owner: string, exchange: Exchange, caller: Required<Caller>): Promise<void> {
    const { protocolVersion, capabilities, clientInfo } = objectOrEmpty(objectOrEmpty(exchange.body).params)
    const state = new SessionState({ protocolVersion, capabilities, clientInfo })
    if (state.toString().length > MAX_STATE) {
      throw new Refused(refusal('session-too-large', `The capabilities and clientInfo of initialize are over ${MAX_STATE / 1024} KiB.`))
    }
    const session = this.#hold(randomUUID(), owner, state)
    // Nobody will learn the id.
    caller.sink.onDrop(() => this.#end(session))
    try {
      const answer = await session.begin(exchange, caller)
      if (SESSION_HEADER in answer.headers) {
        await this.member?.create(session)
        session.isEstablished = true
      }
      caller.sink.put(answer)
    } finally {
      if (!session.isEstablished) this.#end(session)
    }
  }

  async serve (id: string, owner: string, exchange: Exchange, caller: Required<Caller>): Promise<void> {
    // Before the id can become part of a key in the store.
    if (!SESSION_ID.test(id)) throw unknown()
    for (let moves = 0; moves <= MAX_MOVES; moves++) {
      const place = await this.member?.locate(id, owner, !this.inFlight.isClosing && this.#table.hasRoom(owner))
      const copy = this.#table.get(id)
      if (copy !== undefined && copy.owner !== owner) throw unknown()
      if (place !== undefined && (place.at !== 'here' || place.adopted)) this.evict(id)
      if (place?.at === 'homeless') throw this.#table.noRoom(owner)
      if (place?.at === 'peer') {
        if (await place.relay(exchange, caller.sink)) return
        continue
      }
      const session = this.#table.get(id) ?? (place?.at === 'here' ? this.#rebuild(id, owner, place.state, exchange, caller) : undefined)
      if (session === undefined) throw unknown()
      return this.#serveHere(session, exchange, caller)
    }
    throw moving()
  }

  async serveRelayed (id: string, exchange: Exchange, sink: Sink): Promise<boolean> {
    // While shutting down, keep only the sessions with a call to finish. They may need an answer or a cancellation.
    if (this.inFlight.isClosing && this.#table.get(id)?.isCalling === false) this.evict(id)
    const session = this.#table.get(id)
    if (session !== undefined) await this.#serveHere(session, exchange, { sink, log: this.#keeper.log })
    return session !== undefined
  }

  list (): Session[] {
    return this.#table.all().filter(({ isEstablished }) => isEstablished)
  }

  evict (id: string): void {
    const session = this.#table.get(id)
    if (session === undefined) return
    session.isEvicted = true
    this.#table.discard(session)
  }

  notify (event: ServerEvent): void {
    for (const session of this.#table.all()) session.notify(event)
  }

  /** Closes every copy, and leaves a cluster's records for the other instances. */
  close (): void {
    for (const session of this.#table.all()) this.#table.discard(session)
  }

  async #serveHere (session: Session, exchange: Exchange, caller: Caller): Promise<void> {
    await session.ready
    if (session.isEvicted) throw moving()
    if (exchange.method === 'DELETE') {
      await this.member?.remove(session.id)
      this.#table.discard(session)
      return caller.sink.put({ type: 'whole', status: 200, headers: {}, text: '' })
    }
    await session.serve(exchange, caller)
    if (session.isEvicted && exchange.method === 'GET') throw moving()
  }

  #hold (id: string, owner: string, state: SessionState): Session {
    if (!this.#table.hasRoom(owner)) throw this.#table.noRoom(owner)
    const session = new Session(id, owner, state, this.#keeper)
    this.#table.add(session)
    return session
  }

  /** Takes its place in the table at once, so that requests that arrive meanwhile wait for the same server. */
  #rebuild (id: string, owner: string, stored: string, exchange: Exchange, caller: Required<Caller>): Session {
    const session = this.#hold(id, owner, SessionState.parse(stored))
    session.ready = session.rebuild(exchange, caller).then((accepted) => {
      session.isEstablished = accepted
      if (accepted || session.isEvicted) return
      caller.log.warn('Ended an MCP session whose record is corrupt, or whose initialize the server now refuses')
      this.#end(session)
      throw unknown()
    }, (error: unknown) => {
      // The record stays: the next request tries the factory again.
      this.#table.discard(session)
      throw error
    })
    return session
  }

  #end (session: Session): void {
    this.#table.discard(session)
    if (session.isEstablished) this.member?.removeSoon(session.id)
    // Nobody can use this record, if there is one. Retrying would queue an id for every initialize refused in an outage.
    else this.member?.remove(session.id).catch(Boolean)
  }
}
