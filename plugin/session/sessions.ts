// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#session-management

import { randomUUID } from 'node:crypto'
import type { SessionOptions } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { objectOrEmpty } from '../protocol/json.js'
import { requestIds, type RpcRequest } from '../protocol/messages.js'
import type { ResponseSink } from '../response/sink.js'
import { type Caller, type LocalCaller, type SerializedRequest, SESSION_HEADER } from './caller.js'
import type { ClusterMember, SessionAccess, SessionHost, SessionLocation } from './cluster.js'
import { parseEventId } from './event-id.js'
import { replay } from './replay.js'
import { Session, type SessionContext } from './session.js'
import { MAX_STATE, SessionState } from './state.js'
import { SessionTable } from './table.js'

const SESSION_ID = /^[\da-f-]{36}$/
/** How often a request follows a session that has just changed its home. */
const MAX_MOVES = 3

function unknownSession (): Refused {
  const cause = 'No such session. Begin a new one with initialize and no Mcp-Session-Id.'
  return new Refused(refusal('unknown-session', cause))
}

function sessionIsMoving (): Refused {
  const cause = 'The session is moving to another instance. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

/** The life cycle of an endpoint's sessions: how they begin, are found, move and end. */
export class Sessions implements SessionHost {
  readonly idleTimeout: number
  /** Set once the instance closes: until when its sessions take new calls from other instances. */
  #takesCallsUntil: number | undefined
  readonly #table: SessionTable
  readonly #context: SessionContext

  constructor (
    shared: Pick<SessionContext, 'engine' | 'leg' | 'notifier' | 'activity'>,
    options: SessionOptions,
    private readonly cluster: ClusterMember | undefined
  ) {
    this.idleTimeout = options.idleTimeout ?? 30 * 60_000
    this.#table = new SessionTable(options, shared.leg.log)
    this.#context = {
      ...shared,
      idleTimeout: this.idleTimeout,
      save: async (session) => cluster?.update(session),
      end: (session) => this.#end(session)
    }
    cluster?.host(this)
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
    caller.sink.onDrop(() => this.#end(session))
    try {
      const { frame, result } = await session.initialize(caller, request, false)
      const headers: Record<string, string> = { 'content-type': 'application/json' }
      if (result !== undefined) {
        state.initialize.protocolVersion = result.protocolVersion
        await this.cluster?.create(session)
        this.#establish(session)
        headers[SESSION_HEADER] = session.id
      }
      caller.sink.put({ type: 'whole', status: 200, headers, text: frame.json })
    } finally {
      if (!session.isEstablished) this.#end(session)
    }
  }

  /** Serves a request of a session, wherever that lives. */
  async serve (id: string, access: SessionAccess, caller: LocalCaller): Promise<void> {
    // This comes first, because the id becomes part of a key in the cluster's store.
    if (!SESSION_ID.test(id)) throw unknownSession()
    const { cluster } = this
    if (cluster === undefined) return this.#serveHere(this.#find(id, access), caller)

    const locate = (): Promise<SessionLocation> => {
      const isClosing = this.#takesCallsUntil !== undefined
      return cluster.locate(id, access, !isClosing && this.#table.hasRoom(access.owner))
    }
    for (let moves = 0; moves <= MAX_MOVES; moves++) {
      const location = await (caller.sent.method === 'GET' ? cluster.paced(locate) : locate())
      const copy = this.#find(id, access)
      if (location.at === 'here' && !location.isAdopted && copy !== undefined) {
        return this.#serveHere(copy, caller)
      }
      this.evict(id)
      if (location.at === 'nowhere') throw unknownSession()
      if (location.at === 'homeless') throw this.#table.noRoom(access.owner)
      if (location.at === 'here') {
        return this.#serveHere(this.#rebuild(id, access, location.storedState, caller), caller)
      }
      if (!location.canResume && parseEventId(caller.sent.resumeAfter)?.pending) return
      if (await location.relay(caller)) return
    }
    throw sessionIsMoving()
  }

  async serveRelayed (id: string, sent: SerializedRequest, sink: ResponseSink): Promise<boolean> {
    if (this.#takesCallsUntil !== undefined) await this.#handOver(id, sent, this.#takesCallsUntil)
    const session = this.#table.get(id)
    if (session === undefined) return false
    await this.#serveHere(session, { sent, sink, log: this.#context.leg.log })
    return true
  }

  list (): Session[] {
    return this.#table.all().filter(({ isEstablished }) => isEstablished)
  }

  get (id: string): Session | undefined {
    return this.#table.get(id)
  }

  evict (id: string): void {
    const session = this.#table.get(id)
    if (session === undefined) return
    session.isEvicted = true
    this.#discard(session)
  }

  /** From now on the instance adopts no session, and hands over each one as soon as it can. */
  beginClosing (grace: number): void {
    // A call that begins later could miss the end of the grace time through no fault of its own.
    this.#takesCallsUntil = performance.now() + grace / 10
  }

  /** Ends the calls that have outlasted the grace time, so that those waiting can move on. */
  evictCalling (): void {
    for (const { id, isCalling } of this.#table.all()) if (isCalling) this.evict(id)
  }

  /** Closes every copy, and leaves a cluster's records for the other instances. */
  close (): void {
    for (const session of this.#table.all()) this.#discard(session)
  }

  /**
   * A closing instance keeps a session until its calls have ended, since they may need an answer
   * from the client or a cancellation. New calls wait meanwhile, and then run in the next home.
   */
  async #handOver (id: string, sent: SerializedRequest, takesCallsUntil: number): Promise<void> {
    const session = this.#table.get(id)
    if (session?.isCalling === true) {
      if (requestIds(sent.body).length === 0 || performance.now() < takesCallsUntil) return
      await session.whenCallsEnd()
    }
    this.evict(id)
  }

  /** Someone else's session gets the same refusal as an unknown one. */
  #find (id: string, { owner, pathParams }: SessionAccess): Session | undefined {
    const session = this.#table.get(id)
    if (session === undefined) return undefined
    if (session.owner !== owner || session.pathParams !== pathParams) throw unknownSession()
    return session
  }

  async #serveHere (session: Session | undefined, caller: Caller): Promise<void> {
    if (session === undefined) throw unknownSession()
    if (session.ready !== undefined) await session.ready
    if (session.isEvicted) throw sessionIsMoving()
    const { method } = caller.sent
    if (method === 'DELETE') {
      await this.cluster?.remove(session.id)
      this.#discard(session)
      return caller.sink.put({ type: 'whole', status: 200, headers: {}, text: '' })
    }
    await session.serve(caller)
    if (session.isEvicted && method === 'GET') throw sessionIsMoving()
  }

  #add (id: string, access: SessionAccess, state: SessionState): Session {
    this.#table.checkRoom(access.owner)
    const session = new Session(id, access, state, this.#context)
    this.#table.add(session)
    return session
  }

  #establish (session: Session): void {
    if (session.isClosed) return
    for (const displaced of this.#table.displacedBy(session)) this.#end(displaced)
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
    this.#end(session)
    throw unknownSession()
  }

  #end (session: Session): void {
    this.#discard(session)
    if (session.isEstablished) return this.cluster?.removeSoon(session.id)
    // Nobody can use this record, if there is one, and it expires by itself. Retrying would queue
    // an id for every `initialize` that is refused during an outage.
    this.cluster?.remove(session.id).catch(() => {})
  }

  #discard (session: Session): void {
    this.#table.delete(session)
    session.close()
  }
}
