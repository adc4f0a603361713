import type { SessionOptions } from '../../types/server.js'
import type { OwnerFilter } from '../call/caller.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { liveServerQuota } from '../limits/budget.js'
import { SESSION_DEFAULTS } from '../limits/limits.js'
import { UseOrder } from './use-order.js'

/** What a room needs to know of an entry, to pick one that gives way. */
interface Occupant {
  readonly isEstablished: boolean
  readonly isBusy: boolean
  readonly isCalling: boolean
  end (reason: 'displaced'): void
}

/** Whom an entry is counted for: its owner, or where callers have no names, its address. */
interface Account { readonly key: string, readonly isOwner: boolean }

export function accountOf ({ owner, tenant }: OwnerFilter, address: string | undefined): Account {
  const isOwner = owner !== ''
  return { key: JSON.stringify(isOwner ? [tenant, owner] : address ?? ''), isOwner }
}

/** The entries of one account. */
interface Group<Item> extends Account { size: number, readonly order: UseOrder<Item> }

/** An entry's links in the two orders of last use, and the bytes that are counted for it. */
interface Seat<Item> {
  readonly group: Group<Item>
  readonly amongAll: UseOrder<Item>
  readonly amongOwn: UseOrder<Item>
  bytes: number
}

/** Calls that nobody waits for are seldom many. This many are passed over to spare them. */
const MAX_SPARED = 32

/** The rooms that hold a part of `liveServerBytes`, which is one limit for the process. */
const bytesByRoom = new Map<Room<Occupant>, number>()

/** Holds the entries of one kind to their caps, and picks those that give way. */
export class Room<Item extends Occupant> {
  readonly #seats = new Map<Item, Seat<Item>>()
  readonly #groups = new Map<string, Group<Item>>()
  readonly #order = new UseOrder<Item>()
  readonly #max: number
  readonly #maxPerOwner: number

  constructor (options: SessionOptions) {
    const { max = SESSION_DEFAULTS.max, maxPerOwner = Math.ceil(max / 10) } = options
    this.#max = max
    this.#maxPerOwner = maxPerOwner
  }

  /** Whether one more fits the caps, if need be in place of an idle one. */
  hasRoom (account: Account): boolean {
    const own = this.#groupOf(account)
    const overMax = this.#seats.size + 1 - this.#max
    const overOwn = own.isOwner ? own.size + 1 - this.#maxPerOwner : 0
    const mayGiveWay = this.#mayDisplaceOthers(own, 1) ? this.#order : own.order
    return hasAtLeast(idleIn(own.order), overOwn) && hasAtLeast(idleIn(mayGiveWay), overMax)
  }

  noRoom (account: Account): Refused {
    const cause = account.isOwner && this.#groupOf(account).size >= this.#maxPerOwner
      ? `This caller has ${this.#maxPerOwner} sessions, all in use. End one with DELETE, ` +
        'or see the sessions.maxPerOwner option.'
      : 'The server has no room for another session, and all are in use. Try again later, ' +
        'or see the options sessions.max and limits.liveServerBytes.'
    return new Refused(refusal('too-many-sessions', cause))
  }

  add (item: Item, account: Account): void {
    const group = this.#groupOf(account)
    group.size++
    this.#groups.set(group.key, group)
    const [amongAll, amongOwn] = [new UseOrder(item), new UseOrder(item)]
    this.#seats.set(item, { group, amongAll, amongOwn, bytes: 0 })
    this.touch(item)
  }

  /** Notes a use. It must be called whenever an established entry stops being busy. */
  touch (item: Item): void {
    const seat = this.#seats.get(item) as Seat<Item>
    seat.amongAll.moveToEndOf(this.#order)
    seat.amongOwn.moveToEndOf(seat.group.order)
  }

  delete (item: Item): void {
    const seat = this.#seats.get(item) as Seat<Item>
    this.#seats.delete(item)
    this.#count(-seat.bytes)
    seat.amongAll.leave()
    seat.amongOwn.leave()
    if (--seat.group.size === 0) this.#groups.delete(seat.group.key)
  }

  /**
   * Has others give way to a new entry of so many bytes, or throws a refusal. It is asked once the
   * server has accepted the new one, so that a bad `initialize` costs nobody a session.
   */
  makeRoomFor (item: Item, bytes: number): void {
    const seat = this.#seats.get(item) as Seat<Item>
    const own = seat.group
    const displace = (other: Occupant | undefined): void => {
      if (other === undefined) throw this.noRoom(own)
      other.end('displaced')
    }

    if (this.#seats.size > this.#max || (own.isOwner && own.size > this.#maxPerOwner)) {
      displace(this.#nextFor(own))
    }
    // One always fits, however heavy it is.
    const isTooHeavy = (): boolean => bytes > 0 && !liveServerQuota.fits(bytes)
    while (isTooHeavy() && bytesByRoom.has(this)) {
      displace(this.#nextOfHeavierRoom() ?? this.#nextFor(own))
    }
    this.#count(seat.bytes = bytes)
  }

  #count (bytes: number): void {
    liveServerQuota.add(bytes)
    const total = (bytesByRoom.get(this) ?? 0) + bytes
    if (total > 0) bytesByRoom.set(this, total)
    else bytesByRoom.delete(this)
  }

  #nextFor (own: Group<Item>): Item | undefined {
    const ofOwn = nextToGiveWay(own.order)
    if (ofOwn?.isCalling === false || !this.#mayDisplaceOthers(own, 0)) return ofOwn
    const ofAll = nextToGiveWay(this.#order)
    return ofAll?.isCalling === false ? ofAll : ofOwn ?? ofAll
  }

  /** Else the idle sessions of one endpoint would leave no bytes for anything else. */
  #nextOfHeavierRoom (): Occupant | undefined {
    const [heaviest] = [...bytesByRoom].reduce((one, other) => other[1] > one[1] ? other : one)
    return heaviest === this ? undefined : nextToGiveWay(heaviest.#order)
  }

  /** An address may be a proxy's, so it has no cap. But past an owner's, it displaces its own. */
  #mayDisplaceOthers (own: Group<Item>, more: number): boolean {
    return own.size + more <= this.#maxPerOwner
  }

  #groupOf ({ key, isOwner }: Account): Group<Item> {
    return this.#groups.get(key) ?? { key, isOwner, size: 0, order: new UseOrder() }
  }
}

/** The longest idle comes first. A busy one leaves the order until `touch` brings it back. */
function * idleIn<Item extends Occupant> (order: UseOrder<Item>): Generator<Item> {
  for (const item of order.items(({ isBusy, isEstablished }) => isBusy && isEstablished)) {
    if (!item.isBusy) yield item
  }
}

/** One with no call running goes before one whose client may still come back for a result. */
function nextToGiveWay<Item extends Occupant> (order: UseOrder<Item>): Item | undefined {
  const spared: Item[] = []
  for (const item of idleIn(order)) {
    if (!item.isCalling) return item
    if (spared.push(item) === MAX_SPARED) break
  }
  return spared[0]
}

function hasAtLeast (items: Iterator<unknown>, needed: number): boolean {
  for (let found = 0; found < needed; found++) if (items.next().done === true) return false
  return true
}
