// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#session-management

import { randomUUID } from 'node:crypto'
import type { SessionInfo, SessionOptions } from '../../types/server.js'
import type { Call, Handler } from '../call/call.js'
import type { Identity } from '../call/caller.js'
import { runObservers } from '../call/chain.js'
import { interrupted } from '../call/errors.js'
import { NOBODY } from '../call/recipient.js'
import { fieldsOf, type Result } from '../call/result.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { answer } from '../http/answer.js'
import type { Exchange, HttpExchange } from '../http/exchange.js'
import { END } from '../http/sink.js'
import { andThen } from '../protocol/attempt.js'
import { isRandomId, requestIds, SESSION_HEADER } from '../protocol/messages.js'
import { asClientInfo } from '../protocol/meta.js'
import type { Channel, ClusterMember, Served } from './cluster.js'
import { acceptExchange, type RelayedExchange, relayExchange } from './relayed-exchange.js'
import { replay } from './replay.js'
import type { Runner } from './runner.js'
import { Session, type SessionContext, unknownSession } from './session.js'
import { MAX_STATE, SessionState } from './state.js'
import { isMoving, Table } from './table.js'

/** The life cycle of an endpoint's sessions: how they begin, are found, move and end. */
export class Sessions {
  readonly table: Table<Session>
  readonly #context: SessionContext
  /** Set once the instance closes. A call that began later could miss the end of the grace time. */
  #takesCallsUntil: number | undefined

  constructor (
    private readonly runner: Runner, options: SessionOptions, cluster: ClusterMember | undefined
  ) {
    const { backend, notifier, activity, chain, leg } = runner
    this.table = new Table(options, (id, data, channel) =>
      this.#accept(id, data as RelayedExchange, channel))
    this.table.attach(cluster)
    this.#context = {
      backend,
      notifier,
      activity,
      shelf: this.table.newShelf(this.table.idleTimeout),
      save: (session) => cluster?.update(session),
      onEnd: (session, reason) => {
        runObservers(chain.hooks.onSessionEnd, { ...describe(session), reason }, leg.log)
      }
    }
  }

  /** Serves an `initialize`. A session is kept only if the server agrees to it. */
  async begin (identity: Identity, exchange: HttpExchange): Promise<void> {
    const call = exchange.calls[0] as Call
    const { protocolVersion, capabilities, clientInfo } = call.params
    const state = new SessionState({ protocolVersion, capabilities, clientInfo })
    if (state.isTooLarge) {
      const cause = `The capabilities and clientInfo are over ${MAX_STATE / 1024} KiB.`
      throw new Refused(refusal('session-too-large', cause))
    }

    const session = this.#add(randomUUID(), identity, state, exchange)
    // If the client leaves before it has the session id, the session can never be used.
    exchange.onDrop((reason) => {
      call.abort(reason)
      session.end('closed')
    })
    call.onEnd(() => {
      if (!session.isEstablished) session.end('closed')
      exchange.sink.put(END)
    })
    await session.open(exchange)
    await session.connection.admit?.([exchange.sent.body], exchange)
    const initialize = async (): Promise<Result> => {
      const result = await this.runner.chain.run(call, (inner) => {
        inner.recipient = NOBODY
        return this.runner.run(session.connection, inner)
      })
      state.agreeTo(fieldsOf(result))
      await this.table.cluster?.create(session)
      this.table.establish(session, session.connection.weigh?.())
      if (session.isClosed) throw interrupted('The session ended while it began.')
      runObservers(this.runner.chain.hooks.onSessionStart, describe(session), exchange.leg.log)
      exchange.sink.reply.header(SESSION_HEADER, call.sessionId = session.id)
      return result
    }
    answer(call, initialize, exchange.sink)
  }

  /** Serves a request of a session, wherever that lives. */
  serve (id: string, identity: Identity, exchange: HttpExchange): void | Promise<void> {
    const { table, runner } = this
    const here = (session: Session): void | Promise<void> => this.#serveHere(session, exchange,
      (call) => runner.chain.run(call, (inner) => runner.runAdmitted(session.connection, inner)))
    if (table.cluster === undefined) {
      const session = table.find(id, identity)
      if (session === undefined) throw unknownSession()
      return here(session)
    }

    // This comes first, because the id becomes part of a key in the cluster's store.
    if (!isRandomId(id)) throw unknownSession()
    return table.visit<void>(id, identity, exchange, {
      shelf: this.#context.shelf,
      canWait: exchange.sent.method === 'GET',
      here: async (session) => here(session),
      atPeer: (peer) => relayExchange(peer, exchange, runner),
      missing: async (stored) => {
        if (stored !== undefined) {
          return { value: await here(this.#rebuild(id, identity, stored, exchange)) }
        }
        if (table.find(id, identity) !== undefined) table.evict(id)
        throw unknownSession()
      }
    })
  }

  /** From now on the instance adopts no session, and hands over each one as soon as it can. */
  beginClosing (grace: number): void {
    this.table.adopts = false
    this.#takesCallsUntil = performance.now() + grace / 10
  }

  /** Ends the calls that have outlasted the grace time, so that those waiting can move on. */
  interruptCalls (): void {
    for (const session of this.table.all()) session.abortCalls(interrupted('The server shut down.'))
  }

  /** Closes every copy, and leaves a cluster's records for the other instances. */
  close (): void {
    for (const session of this.table.all()) {
      if (this.table.cluster === undefined) session.end('shutdown')
      else this.table.evict(session.id)
    }
  }

  async #accept (id: string, data: RelayedExchange, channel: Channel): Promise<Served<void>> {
    const session = this.table.get(id)
    if (session === undefined) return undefined
    if (await this.#mayHandOver(session, data)) {
      this.table.evict(id)
      return undefined
    }
    return acceptExchange(data, channel, session, this.runner, (exchange, handler) =>
      this.#serveHere(session, exchange, handler))
  }

  /**
   * A closing instance keeps a session until its calls have ended, since they may need an answer
   * from the client or a cancellation. New calls wait meanwhile, and then run in the next home.
   */
  async #mayHandOver (session: Session, { sent }: RelayedExchange): Promise<boolean> {
    if (this.#takesCallsUntil === undefined) return false
    if (!session.isCalling) return true
    if (performance.now() < this.#takesCallsUntil) return false
    if (requestIds(sent.body).length === 0) return false
    await session.whenCallsEnd()
    return true
  }

  #serveHere (session: Session, exchange: Exchange, handler: Handler): void | Promise<void> {
    return andThen(session.ready, () => {
      if (session.isEvicted) throw isMoving()
      session.checkRights(exchange)
      const { method } = exchange.sent
      if (method === 'POST') return session.post(exchange, handler)
      return method === 'GET' ? session.get(exchange) : this.#delete(session, exchange)
    })
  }

  async #delete (session: Session, exchange: Exchange): Promise<void> {
    session.checkMayDelete(exchange)
    await this.table.cluster?.remove(session.id)
    this.table.evict(session.id, 'deleted')
    exchange.sink.put({ type: 'end', status: 200 })
  }

  #add (id: string, identity: Identity, state: SessionState, exchange: Exchange): Session {
    const context = this.#context
    return this.table.add(context.shelf, identity, exchange, () =>
      new Session(id, identity, state, context))
  }

  /** It is in the table at once, so that requests that arrive meanwhile wait for one server. */
  #rebuild (id: string, identity: Identity, stored: string, exchange: Exchange): Session {
    const session = this.#add(id, identity, SessionState.parse(stored), exchange)
    session.ready = this.#replay(session, exchange)
    return session
  }

  async #replay (session: Session, exchange: Exchange): Promise<void> {
    try {
      if (await replay(session, exchange)) {
        return this.table.establish(session, session.connection.weigh?.())
      }
    } catch (error) {
      if (session.isClosed) throw isMoving()
      // The record stays, so the next request tries again.
      this.table.evict(session.id)
      throw error
    }
    if (session.isClosed) throw isMoving()
    exchange.log.warn('Ended an MCP session whose record is corrupt, or that the server refuses')
    session.end('closed')
    throw unknownSession()
  }
}

function describe ({ id, owner, tenant, state }: Session): SessionInfo {
  return { id, owner: owner || undefined, tenant, client: asClientInfo(state.clientInfo) }
}
