import type { SessionEndReason, SessionOptions } from '../../types/server.js'
import {
  belongsTo, type Caller, type Identity, isSameIdentity, type OwnerFilter
} from '../call/caller.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { SESSION_DEFAULTS } from '../limits/limits.js'
import type { ClusterMember, Peer, Served, SessionHost, SessionLocation } from './cluster.js'
import type { Entry, Shelf } from './entry.js'
import { accountOf, Room } from './room.js'

/** How often a request follows an entry that has just changed its home. */
const MAX_MOVES = 3

export function isMoving (): Refused {
  const cause = 'The session is moving to another instance. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

/** What a request does with an entry, by where that is. Giving nothing means "look again". */
interface Visit<Item, Value> {
  /** Where an entry whose home is gone may be built again. */
  shelf?: Shelf
  /** A stream's look-up can wait, so that a flood of them holds up nothing else. */
  canWait?: boolean
  here (entry: Item): Promise<Value>
  atPeer (peer: Peer): Promise<Served<Value>>
  /** With a `storedState`, this instance is its home now. Else it is unknown, or another's. */
  missing (storedState?: string): Promise<Served<Value>>
}

/** The entries whose home is this instance, and the way to those of other instances. */
export class Table<Item extends Entry> implements SessionHost {
  readonly idleTimeout: number
  cluster: ClusterMember | undefined
  /** Whether it takes over the entries of instances that are gone. */
  adopts = true
  readonly #entries = new Map<string, Item>()

  constructor (private readonly options: SessionOptions, readonly accept: SessionHost['accept']) {
    this.idleTimeout = options.idleTimeout ?? SESSION_DEFAULTS.idleTimeout
  }

  get size (): number {
    return this.#entries.size
  }

  attach (cluster: ClusterMember | undefined): void {
    this.cluster = cluster
    cluster?.host(this)
  }

  /** Each kind of entry has caps of its own, so that one kind pushes out no other. */
  newShelf (idleTimeout: number | undefined): Shelf {
    const room = new Room<Entry>(this.options)
    return { room, idleTimeout, end: (entry, reason) => this.#end(entry, reason) }
  }

  get (id: string): Item | undefined {
    return this.#entries.get(id)
  }

  /** Someone else's entry is as good as none. */
  find (id: string, identity: Identity): Item | undefined {
    const entry = this.#entries.get(id)
    return entry && isSameIdentity(identity, entry) ? entry : undefined
  }

  all (): Item[] {
    return [...this.#entries.values()]
  }

  list (): Item[] {
    return this.all().filter(({ isEstablished }) => isEstablished)
  }

  /** Throws a refusal if there is no room. Nothing gives way until `establish` is called. */
  add<New extends Item> (shelf: Shelf, identity: Identity, caller: Caller, make: () => New): New {
    const account = accountOf(identity, caller.request?.ip)
    if (!shelf.room.hasRoom(account)) throw shelf.room.noRoom(account)
    const entry = make()
    this.#entries.set(entry.id, entry)
    shelf.room.add(entry, account)
    return entry
  }

  establish (entry: Item, bytes = 0): void {
    if (entry.isClosed) return
    try {
      entry.shelf.room.makeRoomFor(entry, bytes)
    } catch (error) {
      this.evict(entry.id)
      throw error
    }
    entry.isEstablished = true
    entry.touch()
  }

  /** Closes the copy here, and leaves its record to a cluster. */
  evict (id: string, reason?: SessionEndReason): void {
    const entry = this.#entries.get(id)
    if (entry === undefined) return
    this.#entries.delete(id)
    entry.shelf.room.delete(entry)
    entry.close(reason)
  }

  endAllOf (whose: OwnerFilter): void {
    for (const entry of this.all()) if (belongsTo(entry, whose)) entry.end('revoked')
  }

  /** Takes a request to an entry, on whichever instance that is. */
  async visit<Value> (
    id: string, identity: Identity, caller: Caller, visit: Visit<Item, Value>
  ): Promise<Value> {
    for (let moves = 0; moves <= MAX_MOVES; moves++) {
      const served = await this.#tryVisit(id, identity, caller, visit)
      if (served !== undefined) return served.value
    }
    throw isMoving()
  }

  async #tryVisit<Value> (
    id: string, identity: Identity, caller: Caller, visit: Visit<Item, Value>
  ): Promise<Served<Value>> {
    const { cluster } = this
    if (cluster === undefined) {
      const entry = this.find(id, identity)
      return entry ? { value: await visit.here(entry) } : visit.missing()
    }

    const room = visit.shelf?.room
    const account = accountOf(identity, caller.request?.ip)
    const locate = (): Promise<SessionLocation> =>
      cluster.locate(id, identity, this.adopts && room?.hasRoom(account) === true)
    const location = await (visit.canWait === true ? cluster.paced(locate) : locate())
    const copy = this.find(id, identity)
    if (location.at === 'nowhere' || copy !== this.get(id)) return visit.missing()
    if (location.at === 'here' && !location.isAdopted && copy !== undefined) {
      return { value: await visit.here(copy) }
    }

    this.evict(id)
    if (location.at === 'peer') return visit.atPeer(location)
    if (location.at === 'here') return visit.missing(location.storedState)
    if (room === undefined) return visit.missing()
    throw room.noRoom(account)
  }

  #end (entry: Entry, reason: SessionEndReason): void {
    this.evict(entry.id, reason)
    if (entry.isEstablished) return this.cluster?.removeSoon(entry.id)
    // Nobody can use this record, if there is one, and it expires by itself. Retrying would queue
    // an id for every `initialize` that is refused during an outage.
    this.cluster?.remove(entry.id).catch(() => {})
  }
}
