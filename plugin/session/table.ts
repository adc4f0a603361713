import type { FastifyBaseLogger } from 'fastify'
import type { SessionOptions } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { HEAP_FULL, heapUse } from '../response/memory.js'
import { belongsTo, type OwnerFilter } from './cluster.js'

export const DEFAULT_IDLE_TIMEOUT = 30 * 60_000

/** From this share of the heap on, each new session takes the place of an idle one. */
const HEAP_NEARLY_FULL = HEAP_FULL * 0.8
/** In a full heap this many give way, since a new session may be larger than an old one. */
const GIVING_WAY_WHEN_FULL = 4
/** So few sessions are not what fills a heap. An app that fills it itself can still have them. */
const ALWAYS_AFFORDABLE = 16

const NONE: ReadonlySet<never> = new Set()

/** A session, or what takes a session's place in the modern era. */
interface Occupant extends OwnerFilter {
  readonly id: string
  readonly isEstablished: boolean
  readonly isBusy: boolean
  readonly isCalling: boolean
  readonly lastUsed: number
}

/** The sessions whose home is this instance, and which of them give way when room runs out. */
export class SessionTable<Session extends Occupant> {
  readonly #byId = new Map<string, Session>()
  readonly #byOwner = new Map<string, Set<Session>>()
  /**
   * Those added in this turn of the event loop. They never give way for the sake of the heap: their
   * responses still hold them, and their clients have had no chance to use them.
   */
  readonly #fresh = new Set<Session>()
  readonly #max: number
  readonly #maxPerOwner: number
  #hasWarned = false

  constructor (options: SessionOptions, private readonly log: FastifyBaseLogger) {
    const { max = 10_000, maxPerOwner = Math.ceil(max / 10) } = options
    this.#max = max
    this.#maxPerOwner = maxPerOwner
  }

  get size (): number {
    return this.#byId.size
  }

  get (id: string): Session | undefined {
    return this.#byId.get(id)
  }

  all (): Session[] {
    return [...this.#byId.values()]
  }

  /** Whether one more session fits the caps, if need be in place of an idle one. */
  hasRoom (owner: OwnerFilter): boolean {
    const own = this.#of(owner)
    return hasIdle(own, own.size + 1 - this.#capOf(owner)) &&
      hasIdle(this.#byId.values(), this.#byId.size + 1 - this.#max)
  }

  noRoom (owner: OwnerFilter): Refused {
    const cause = this.#of(owner).size >= this.#capOf(owner)
      ? `This caller has ${this.#maxPerOwner} sessions, all in use. End one with DELETE, ` +
        'or see the sessions.maxPerOwner option.'
      : 'The server has no room for another session, and all are in use. Try again later, ' +
        'or see the sessions.max option.'
    return new Refused(refusal('too-many-sessions', cause))
  }

  /** Throws a refusal if there is no room. Nothing gives way until `displacedBy` is asked. */
  checkRoom (owner: OwnerFilter): void {
    if (!this.hasRoom(owner)) throw this.noRoom(owner)
    if (this.#heapUse() < HEAP_FULL) return
    const beginning = this.all().filter(({ isEstablished }) => !isEstablished).length
    if (!hasIdle(this.#older(), beginning + 1)) throw this.noRoom(owner)
  }

  add (session: Session): void {
    this.#byId.set(session.id, session)
    const key = keyOf(session)
    this.#byOwner.set(key, (this.#byOwner.get(key) ?? new Set()).add(session))
    if (this.#fresh.size === 0) setImmediate(() => this.#fresh.clear())
    this.#fresh.add(session)
  }

  delete (session: Session): void {
    if (this.#byId.get(session.id) !== session) return
    this.#byId.delete(session.id)
    const own = this.#byOwner.get(keyOf(session)) as Set<Session>
    own.delete(session)
    if (own.size === 0) this.#byOwner.delete(keyOf(session))
  }

  /**
   * The sessions that must end for a new one to stay. It is asked once the server has accepted the
   * new one, so that a bad `initialize` costs nobody a session.
   */
  displacedBy (owner: OwnerFilter): Session[] {
    const own = this.#of(owner)
    const isOverOwnCap = own.size > this.#capOf(owner)
    const isOverCap = isOverOwnCap || this.#byId.size > this.#max
    const used = this.#heapUse()
    if (!isOverCap && used < HEAP_NEARLY_FULL) return []

    let candidates: Iterable<Session> = own
    if (!isOverOwnCap) candidates = isOverCap ? this.all() : this.#older()
    const displaced: Session[] = []
    while (displaced.length < (used < HEAP_FULL ? 1 : GIVING_WAY_WHEN_FULL)) {
      const next = longestIdle(candidates, owner, displaced)
      if (next === undefined) break
      displaced.push(next)
    }
    if (isOverCap && displaced.length === 0) throw this.noRoom(owner)
    return displaced
  }

  #of (owner: OwnerFilter): ReadonlySet<Session> {
    return this.#byOwner.get(keyOf(owner)) ?? NONE
  }

  /** Callers with no name all count as one, so only the overall cap holds for them. */
  #capOf ({ owner }: OwnerFilter): number {
    return owner === '' ? Infinity : this.#maxPerOwner
  }

  #older (): Session[] {
    return this.all().filter((session) => !this.#fresh.has(session))
  }

  #heapUse (): number {
    const used = this.#byId.size > ALWAYS_AFFORDABLE ? heapUse() : 0
    if (used >= HEAP_NEARLY_FULL && !this.#hasWarned) {
      this.#hasWarned = true
      this.log.warn(`The heap is nearly full at ${this.#byId.size} MCP sessions, so idle ones ` +
        'now give way. Make schemas once, outside the factory, or raise --max-old-space-size.')
    }
    return used
  }
}

/** Two tenants may each have an owner of the same name. */
function keyOf ({ owner, tenant }: OwnerFilter): string {
  return tenant === undefined ? owner : JSON.stringify([tenant, owner])
}

function hasIdle (sessions: Iterable<Occupant>, needed: number): boolean {
  let found = 0
  for (const { isBusy } of sessions) {
    if (found >= needed) break
    if (!isBusy) found++
  }
  return found >= needed
}

/** Sessions with no call running come first, then those of `owner`, then the longest idle. */
function longestIdle<Session extends Occupant> (
  sessions: Iterable<Session>, owner: OwnerFilter, except: Session[]
): Session | undefined {
  const rankOf = (session: Session): number =>
    (session.isCalling ? 2 : 0) + (belongsTo(session, owner) ? 0 : 1)
  let best: Session | undefined
  for (const session of sessions) {
    if (session.isBusy || except.includes(session)) continue
    const order = best && (rankOf(session) - rankOf(best) || session.lastUsed - best.lastUsed)
    if (order === undefined || order < 0) best = session
  }
  return best
}
