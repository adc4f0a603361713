// The modern era is stateless, but some servers are not. What they need between two requests stays
// on one instance, its home, as a session does: a call that waits for its retry, or an owner's
// server. Other instances relay those requests there.

import { createHash, randomUUID } from 'node:crypto'
import type { SessionOptions } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import type { JsonRpcError } from '../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../protocol/json.js'
import { invalidParams } from '../protocol/params.js'
import type { Activity } from './activity.js'
import { type Caller, isRandomId, type LocalCaller } from './caller.js'
import {
  belongsTo, type ClusterMember, grants, MAX_MOVES, type OwnerFilter, type RelayedCaller,
  type SessionAccess, type SessionHost, type SessionLocation, type StoredSession
} from './cluster.js'
import type { Connection, HeldCall, LegSettings } from './engine.js'
import { sessionIsMoving } from './refusals.js'
import { Resident } from './resident.js'
import { DEFAULT_IDLE_TIMEOUT, SessionTable } from './table.js'
import { reportOver, takeReports } from './watcher.js'

/** How long a call waits for its retry, unless `sessions.idleTimeout` is shorter. */
const HOLD_MS = 10 * 60_000
const HELD_PREFIX = 'mcp-era-held.'

export interface ResidentParts {
  leg: LegSettings
  options: SessionOptions
  /** The work that a shutdown waits for. */
  activity: Activity
  /** Joins the cluster, if there is one. Most endpoints never have a resident, and so never do. */
  join: () => ClusterMember | undefined
  /** Serves a request on a connection, and closes that when it is done. */
  serve: (connection: Connection, caller: Caller) => Promise<void> | undefined
}

export function isHeldState (requestState: unknown): requestState is string {
  return typeof requestState === 'string' && requestState.startsWith(HELD_PREFIX)
}

export function heldCallIsGone (): JsonRpcError {
  return invalidParams('params/requestState names no call that is waiting. It has expired, was ' +
    'answered already, gave way to others, or was lost with its instance. Send the request anew, ' +
    'with no requestState.')
}

export function hasShutDown (): Refused {
  const cause = 'The server has shut down, and did not run this request. Send it again.'
  return new Refused(refusal('shutting-down', cause))
}

/** The residents of one endpoint. Held calls have caps of their own, and push out no server. */
export class Residents implements SessionHost {
  readonly idleTimeout: number
  readonly #held: SessionTable<Resident>
  readonly #servers: SessionTable<Resident>
  #joining: Promise<ClusterMember | undefined> | undefined
  #cluster: ClusterMember | undefined
  /** Set once the instance closes. It resolves when the residents have ended. */
  #closing: Promise<void> | undefined
  #onClosed: (() => void) | undefined
  #isClosed = false

  constructor (private readonly parts: ResidentParts) {
    const { options, leg: { log } } = parts
    this.idleTimeout = options.idleTimeout ?? DEFAULT_IDLE_TIMEOUT
    this.#held = new SessionTable(options, log)
    this.#servers = new SessionTable(options, log)
  }

  /** Keeps a call for the retries of its owner. Closing `connection` must end that call. */
  async hold (connection: Connection, access: SessionAccess): Promise<HeldCall> {
    const timeout = Math.min(HOLD_MS, this.idleTimeout)
    const id = randomUUID()
    // The record comes first, so that no other call gives way to one that cannot be stored.
    await (await this.#join())?.create(recordOf(id, access))
    const resident = this.#add(this.#held, id, access, timeout, async () => connection)
    return { statePrefix: `${HELD_PREFIX}${resident.id}.`, release: () => this.#end(resident) }
  }

  /** Brings a retry to its call. Resolves to false if no call of this caller is waiting for it. */
  async serveRetry (state: string, access: SessionAccess, caller: LocalCaller): Promise<boolean> {
    const [id = ''] = state.slice(HELD_PREFIX.length).split('.', 1)
    // This comes first, because the id becomes part of a key in the cluster's store.
    if (!isRandomId(id)) return false
    const resident = this.#held.get(id)
    if (resident !== undefined) return grants(access, resident) && this.#serve(resident, caller)
    const location = await (await this.#join())?.locate(id, access, false)
    return location?.at === 'peer' && relay(location, caller)
  }

  /** Serves a request on its owner's server, wherever that is. `open` makes a missing one. */
  async serveOwner (
    access: SessionAccess, caller: LocalCaller, open: () => Promise<Connection>
  ): Promise<void> {
    const id = serverIdOf(access)
    const cluster = await this.#join()
    for (let moves = 0; moves <= MAX_MOVES; moves++) {
      const location = await cluster?.locate(id, access, true)
      if (location?.at === 'peer') {
        this.evict(id)
        if (await relay(location, caller)) return
        continue
      }
      if (location?.at === 'here' && location.isAdopted) this.evict(id)
      // Of two instances that find no record, only the first can write one. A server that has
      // ended during the look-up has taken its record along.
      const needsRecord = location?.at === 'nowhere' || this.get(id) === undefined
      if (cluster && needsRecord && !await cluster.create(recordOf(id, access))) continue
      const resident = this.#servers.get(id) ?? this.#addServer(id, access, open)
      await this.#serve(resident, caller)
      return
    }
    throw sessionIsMoving()
  }

  async serveRelayed (id: string, { sent, sink, line }: RelayedCaller): Promise<boolean> {
    const resident = this.get(id)
    if (resident === undefined) return false
    if (this.#closing !== undefined && this.#servers.get(id) === resident) {
      // A new call could miss the end of the grace time, so it runs in the owner's next server.
      if (resident.isBusy) await this.#closing
      this.#end(resident)
      return false
    }
    const { leg: { log }, activity } = this.parts
    const watcher = line && reportOver(line, undefined)
    const caller = { sent, sink, watcher, log, access: resident, tenant: resident.tenant }
    if (objectOrEmpty(sent.body).method === 'subscriptions/listen') {
      return this.#serve(resident, caller)
    }
    activity.begin()
    return this.#serve(resident, caller).finally(() => activity.end())
  }

  get (id: string): Resident | undefined {
    return this.#held.get(id) ?? this.#servers.get(id)
  }

  list (): Resident[] {
    return [...this.#held.all(), ...this.#servers.all()]
  }

  evict (id: string): void {
    const resident = this.get(id)
    if (resident === undefined) return
    this.#held.delete(resident)
    this.#servers.delete(resident)
    resident.close()
  }

  endAllOf (whose: OwnerFilter): void {
    for (const resident of this.list()) if (belongsTo(resident, whose)) this.#end(resident)
  }

  beginClosing (): void {
    this.#closing = new Promise((resolve) => { this.#onClosed = resolve })
  }

  async close (): Promise<void> {
    this.#isClosed = true
    // A record with no home would make the owner's next request wait for this instance's return.
    for (const resident of this.list()) this.#end(resident)
    this.#onClosed?.()
    await (await this.#joining)?.leave()
  }

  #join (): Promise<ClusterMember | undefined> {
    // A hook may have kept its request past the grace time. Nothing would close what that opens.
    if (this.#isClosed) throw hasShutDown()
    const start = async (): Promise<ClusterMember | undefined> => {
      this.#cluster = this.parts.join()
      this.#cluster?.host(this)
      await this.#cluster?.start()
      return this.#cluster
    }
    return (this.#joining ??= start())
  }

  #addServer (id: string, access: SessionAccess, open: () => Promise<Connection>): Resident {
    const resident = this.#add(this.#servers, id, access, this.idleTimeout, open)
    const end = (): void => this.#end(resident)
    resident.connection.then((connection) => { connection.onClose = end }, end)
    return resident
  }

  #add (
    table: SessionTable<Resident>, id: string, access: SessionAccess, timeout: number,
    open: () => Promise<Connection>
  ): Resident {
    try {
      if (this.#isClosed) throw hasShutDown()
      table.checkRoom(access)
    } catch (error) {
      this.#cluster?.removeSoon(id)
      throw error
    }
    const resident: Resident = new Resident(
      id, access, open(), timeout, () => this.#end(resident), () => table.touch(resident)
    )
    table.add(resident)
    for (const displaced of table.displacedBy(resident)) this.#end(displaced)
    resident.isEstablished = true
    return resident
  }

  async #serve (resident: Resident, caller: Caller): Promise<true> {
    const work = resident.lend((connection) => this.parts.serve(connection, caller))
    // A retry runs on its owner's server, if there is one, though it is not lent that.
    const isRetry = this.#held.get(resident.id) === resident
    const server = isRetry ? this.#servers.get(serverIdOf(resident)) : undefined
    await (server?.busyWith(work) ?? work)
    return true
  }

  #end (resident: Resident): void {
    if (this.get(resident.id) !== resident) return
    this.evict(resident.id)
    this.#cluster?.removeSoon(resident.id)
  }
}

function serverIdOf ({ owner, tenant, pathParams }: SessionAccess): string {
  return createHash('sha256').update(JSON.stringify([owner, tenant, pathParams])).digest('hex')
}

function recordOf (id: string, { owner, tenant, pathParams }: SessionAccess): StoredSession {
  return { id, owner, tenant, pathParams, storedState: '', isBusy: true }
}

function relay (
  location: Extract<SessionLocation, { at: 'peer' }>, caller: LocalCaller
): Promise<boolean> {
  const { watcher } = caller
  return location.relay(caller, watcher && ((line) => takeReports(line, watcher)))
}
