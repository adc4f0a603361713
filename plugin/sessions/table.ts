import type { FastifyBaseLogger } from 'fastify'
import type { SessionOptions } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { SESSION_DEFAULTS } from '../limits/limits.js'
import type { OwnerFilter } from './cluster.js'
import { Place } from './use-order.js'

export const DEFAULT_IDLE_TIMEOUT = SESSION_DEFAULTS.idleTimeout

/** A session, or what takes a session's place in the modern era. */
interface Occupant extends OwnerFilter {
  readonly id: string
  readonly isEstablished: boolean
  readonly isBusy: boolean
  readonly isCalling: boolean
}

/** Some sessions: their number, and in the order of their last use those that may be idle. */
interface Group<Session> { size: number, readonly order: Place<Session> }

interface Entry<Session> {
  readonly session: Session
  readonly own: Group<Session>
  readonly amongAll: Place<Session>
  readonly amongOwn: Place<Session>
}

/** The sessions whose home is this instance, and which of them give way when room runs out. */
export class SessionTable<Session extends Occupant> {
  readonly #byId = new Map<string, Entry<Session>>()
  readonly #byOwner = new Map<string, Group<Session>>()
  readonly #order = new Place<Session>()
  readonly #max: number
  readonly #maxPerOwner: number

  constructor (options: SessionOptions, readonly log: FastifyBaseLogger) {
    const { max = SESSION_DEFAULTS.max, maxPerOwner = Math.ceil(max / 10) } = options
    this.#max = max
    this.#maxPerOwner = maxPerOwner
  }

  get size (): number {
    return this.#byId.size
  }

  get (id: string): Session | undefined {
    return this.#byId.get(id)?.session
  }

  all (): Session[] {
    return Array.from(this.#byId.values(), ({ session }) => session)
  }

  /** Whether one more session fits the caps, if need be in place of an idle one. */
  hasRoom (owner: OwnerFilter): boolean {
    const own = this.#of(owner)
    return hasAtLeast(this.#idle(own.order), own.size + 1 - this.#capOf(owner)) &&
      hasAtLeast(this.#idle(this.#order), this.#byId.size + 1 - this.#max)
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
  }

  add (session: Session): void {
    const own = this.#of(session)
    own.size++
    this.#byOwner.set(keyOf(session), own)
    const [amongAll, amongOwn] = [new Place(session), new Place(session)]
    this.#byId.set(session.id, { session, own, amongAll, amongOwn })
    this.touch(session)
  }

  /** Notes a use. It must be called whenever an established session stops being busy. */
  touch (session: Session): void {
    const entry = this.#byId.get(session.id)
    if (entry?.session !== session) return
    entry.amongAll.moveToEndOf(this.#order)
    entry.amongOwn.moveToEndOf(entry.own.order)
  }

  delete (session: Session): void {
    const entry = this.#byId.get(session.id)
    if (entry?.session !== session) return
    this.#byId.delete(session.id)
    entry.amongAll.leave()
    entry.amongOwn.leave()
    if (--entry.own.size === 0) this.#byOwner.delete(keyOf(session))
  }

  /**
   * The sessions that must end for a new one to stay. It is asked once the server has accepted the
   * new one, so that a bad `initialize` costs nobody a session.
   */
  displacedBy (owner: OwnerFilter): Session[] {
    const own = this.#of(owner)
    const isOverOwnCap = own.size > this.#capOf(owner)
    const isOverCap = isOverOwnCap || this.#byId.size > this.#max
    if (!isOverCap) return []
    const [first] = this.#inTurnToGiveWay(isOverOwnCap ? [own.order] : [own.order, this.#order])
    if (first === undefined) throw this.noRoom(owner)
    return [first]
  }

  /** Sessions with no call running come first, then those of an earlier order, then the oldest. */
  * #inTurnToGiveWay (orders: Array<Place<Session>>): Generator<Session> {
    for (const mayBeCalling of [false, true]) {
      for (const order of orders) {
        for (const session of this.#idle(order)) {
          if (mayBeCalling || !session.isCalling) yield session
        }
      }
    }
  }

  /** The longest idle comes first. A busy one leaves the order until `touch` brings it back. */
  * #idle (order: Place<Session>): Generator<Session> {
    for (const session of order.items(({ isBusy, isEstablished }) => isBusy && isEstablished)) {
      if (!session.isBusy) yield session
    }
  }

  #of (owner: OwnerFilter): Group<Session> {
    return this.#byOwner.get(keyOf(owner)) ?? { size: 0, order: new Place() }
  }

  /** Callers with no name all count as one, so only the overall cap holds for them. */
  #capOf ({ owner }: OwnerFilter): number {
    return owner === '' ? Infinity : this.#maxPerOwner
  }
}

/** Two tenants may each have an owner of the same name. */
function keyOf ({ owner, tenant }: OwnerFilter): string {
  return tenant === undefined ? owner : JSON.stringify([tenant, owner])
}

function hasAtLeast (items: Iterator<unknown>, needed: number): boolean {
  for (let found = 0; found < needed; found++) if (items.next().done === true) return false
  return true
}
