// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#session-management

import { randomUUID } from 'node:crypto'
import type { SessionEndReason, SessionOptions } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { RpcRequest } from '../protocol/messages.js'
import { type Caller, isRandomId, type LocalCaller, SESSION_HEADER } from './caller.js'
import {
  belongsTo, type ClusterMember, grants, MAX_MOVES, type OwnerFilter, type RelayedCaller,
  type SessionAccess, type SessionHost, type SessionLocation
} from './cluster.js'
import { HandOver } from './hand-over.js'
import { sessionIsMoving, unknownSession } from './refusals.js'
import { replay } from './replay.js'
import { useOfLine } from './run-at-receiver.js'
import { Session, type SessionContext } from './session.js'
import { MAX_STATE, SessionState } from './state.js'
import { DEFAULT_IDLE_TIMEOUT, SessionTable } from './table.js'
import { reportOver } from './watcher.js'

/** Hears of a session once as it begins and once as it ends, on its home at the time. */
export interface SessionListener {
  started (session: Session): void
  ended (session: Session, reason: SessionEndReason): void
}

/** The life cycle of an endpoint's sessions: how they begin, are found, move and end. */
export class Sessions implements SessionHost {
  readonly idleTimeout: number
  /** Set once the instance closes. */
  #handOver: HandOver | undefined
  readonly #table: SessionTable<Session>
  readonly #context: SessionContext

  constructor (
    shared: Pick<SessionContext, 'engine' | 'leg' | 'notifier' | 'activity'>,
    options: SessionOptions,
    private readonly cluster: ClusterMember | undefined,
    private readonly listener: SessionListener
  ) {
    this.idleTimeout = options.idleTimeout ?? DEFAULT_IDLE_TIMEOUT
    this.#table = new SessionTable(options, shared.leg.log)
    this.#context = {
      ...shared,
      idleTimeout: this.idleTimeout,
      save: async (session) => cluster?.update(session),
      touch: (session) => this.#table.touch(session),
      end: (session, reason) => this.#end(session, reason)
    }
    cluster?.host(this)
  }

  get size (): number {
    return this.#table.size
  }

  /** Serves an `initialize`. A session is kept only if the server agrees to it. */
  async begin (access: SessionAccess, caller: LocalCaller): Promise<void> {
    const request = caller.sent.body as RpcRequest
    const { protocolVersion, capabilities, clientInfo } = objectOrEmpty(request.params)
    const state = new SessionState({ protocolVersion, capabilities, clientInfo })
    if (state.toString().length > MAX_STATE) {
      const cause = `The capabilities and clientInfo are over ${MAX_STATE / 1024} KiB.`
      throw new Refused(refusal('session-too-large', cause))
    }
    const session = this.#add(randomUUID(), access, state)
    // If the client leaves before it has the session id, the session can never be used.
    caller.sink.onDrop(() => this.#end(session, 'closed'))
    try {
      const { frame, result } = await session.initialize(caller, request, false)
      const headers: Record<string, string> = { 'content-type': 'application/json' }
      if (result !== undefined) {
        state.initialize.protocolVersion = result.protocolVersion
        await this.cluster?.create(session)
        this.#establish(session)
        if (session.isEstablished) this.listener.started(session)
        headers[SESSION_HEADER] = session.id
      }
      caller.sink.put({ type: 'whole', status: 200, headers, text: frame.json })
    } finally {
      if (!session.isEstablished) this.#end(session, 'closed')
    }
  }

  /** The session, if a POST can go straight to it, with nothing to look up or to check first. */
  atHand (id: string, access: SessionAccess): Session | undefined {
    return !this.cluster && this.#context.engine.isStateless ? this.#find(id, access) : undefined
  }

  /** Serves a request of a session, wherever that lives. */
  async serve (id: string, access: SessionAccess, caller: LocalCaller): Promise<void> {
    // This comes first, because the id becomes part of a key in the cluster's store.
    if (!isRandomId(id)) throw unknownSession()
    const { cluster } = this
    if (cluster === undefined) return this.#serveHere(this.#find(id, access), caller)

    const locate = (): Promise<SessionLocation> => {
      const isClosing = this.#handOver !== undefined
      return cluster.locate(id, access, !isClosing && this.#table.hasRoom(access))
    }
    for (let moves = 0; moves <= MAX_MOVES; moves++) {
      const location = await (caller.sent.method === 'GET' ? cluster.paced(locate) : locate())
      const copy = this.#find(id, access)
      if (location.at === 'here' && !location.isAdopted && copy !== undefined) {
        return this.#serveHere(copy, caller)
      }
      this.evict(id)
      if (location.at === 'nowhere') throw unknownSession()
      if (location.at === 'homeless') throw this.#table.noRoom(access)
      if (location.at === 'here') {
        return this.#serveHere(this.#rebuild(id, access, location.storedState, caller), caller)
      }
      if (await location.relay(caller, useOfLine(caller, this.#context))) return
    }
    throw sessionIsMoving()
  }

  async serveRelayed (id: string, { sent, sink, line }: RelayedCaller): Promise<boolean> {
    const session = this.#table.get(id)
    if (session === undefined) return false
    if (this.#handOver !== undefined && await this.#handOver.mayMove(session, sent)) {
      this.evict(id)
      return false
    }
    const watcher = line && reportOver(line, session.client)
    await this.#serveHere(session, { sent, sink, watcher, line, log: this.#context.leg.log })
    return true
  }

  list (): Session[] {
    return this.#table.all().filter(({ isEstablished }) => isEstablished)
  }

  get (id: string): Session | undefined {
    return this.#table.get(id)
  }

  /** The `clientInfo` of a session that lives here, for a caller who may use it. */
  clientOf (id: string, access: SessionAccess): unknown {
    const session = this.#table.get(id)
    return session && grants(access, session) ? session.client : undefined
  }

  endAllOf (whose: OwnerFilter): void {
    for (const session of this.#table.all()) {
      if (belongsTo(session, whose)) this.#end(session, 'revoked')
    }
  }

  evict (id: string): void {
    const session = this.#table.get(id)
    if (session === undefined) return
    session.isEvicted = true
    this.#discard(session)
  }

  /** From now on the instance adopts no session, and hands over each one as soon as it can. */
  beginClosing (grace: number): void {
    this.#handOver = new HandOver(grace)
  }

  /** Ends the calls that have outlasted the grace time, so that those waiting can move on. */
  evictAwaited (): void {
    for (const { id, isAwaited } of this.#table.all()) if (isAwaited) this.evict(id)
  }

  /** Closes every copy, and leaves a cluster's records for the other instances. */
  close (): void {
    for (const session of this.#table.all()) {
      if (this.cluster === undefined) this.#end(session, 'shutdown')
      else this.#discard(session)
    }
  }

  /** Someone else's session gets the same refusal as an unknown one. */
  #find (id: string, access: SessionAccess): Session | undefined {
    const session = this.#table.get(id)
    if (session !== undefined && !grants(access, session)) throw unknownSession()
    return session
  }

  async #serveHere (session: Session | undefined, caller: Caller): Promise<void> {
    if (session === undefined) throw unknownSession()
    if (session.ready !== undefined) await session.ready
    if (session.isEvicted) throw sessionIsMoving()
    const { method } = caller.sent
    if (method === 'DELETE') {
      await this.cluster?.remove(session.id)
      this.#discard(session, 'deleted')
      return caller.sink.put({ type: 'whole', status: 200, headers: {}, text: '' })
    }
    await session.serve(caller)
    if (session.isEvicted && method === 'GET') throw sessionIsMoving()
  }

  #add (id: string, access: SessionAccess, state: SessionState): Session {
    this.#table.checkRoom(access)
    const session = new Session(id, access, state, this.#context)
    this.#table.add(session)
    return session
  }

  #establish (session: Session): void {
    if (session.isClosed) return
    for (const displaced of this.#table.displacedBy(session)) this.#end(displaced, 'displaced')
    session.isEstablished = true
  }

  /** It is in the table at once, so that requests that arrive meanwhile wait for one server. */
  #rebuild (id: string, access: SessionAccess, stored: string, caller: LocalCaller): Session {
    const session = this.#add(id, access, SessionState.parse(stored))
    session.ready = this.#replay(session, caller)
    return session
  }

  async #replay (session: Session, caller: LocalCaller): Promise<void> {
    try {
      if (await replay(session, caller)) return this.#establish(session)
    } catch (error) {
      // The record stays, so the next request tries again.
      this.#discard(session)
      throw error
    }
    if (session.isClosed) throw sessionIsMoving()
    caller.log.warn('Ended an MCP session whose record is corrupt, or that the server now refuses')
    this.#end(session, 'closed')
    throw unknownSession()
  }

  #end (session: Session, reason: SessionEndReason): void {
    this.#discard(session, reason)
    if (session.isEstablished) return this.cluster?.removeSoon(session.id)
    // Nobody can use this record, if there is one, and it expires by itself. Retrying would queue
    // an id for every `initialize` that is refused during an outage.
    this.cluster?.remove(session.id).catch(() => {})
  }

  /** With no `reason`, only this copy is closed, and the session goes on elsewhere. */
  #discard (session: Session, reason?: SessionEndReason): void {
    const wasLive = session.isEstablished && !session.isClosed
    this.#table.delete(session)
    session.close()
    if (wasLive && reason !== undefined) this.listener.ended(session, reason)
  }
}
