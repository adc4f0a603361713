import type { SessionOptions } from '../../types/sdk.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import type { Session } from './session.js'

/** The sessions whose home is this instance, within their caps. */
export class SessionTable {
  readonly #sessions = new Map<string, Session>()
  readonly #counts = new Map<string, number>()
  readonly #max: number
  readonly #maxPerOwner: number

  constructor ({ owner, max = 10_000, maxPerOwner = Math.ceil(max / 10) }: SessionOptions) {
    this.#max = max
    // With no `owner`, all callers count as one.
    this.#maxPerOwner = owner === undefined ? max : maxPerOwner
  }

  get (id: string): Session | undefined {
    return this.#sessions.get(id)
  }

  all (): Session[] {
    return [...this.#sessions.values()]
  }

  hasRoom (owner: string): boolean {
    return this.#sessions.size < this.#max && this.#count(owner) < this.#maxPerOwner
  }

  noRoom (owner: string): Refused {
    const cause = this.#sessions.size < this.#max && this.#count(owner) >= this.#maxPerOwner
      ? `This caller has ${this.#maxPerOwner} sessions. End one with DELETE, or see the sessions.maxPerOwner option.`
      : 'The server has no room for another session. Try again later, or see the sessions.max option.'
    return new Refused(refusal('too-many-sessions', cause))
  }

  add (session: Session): void {
    this.#sessions.set(session.id, session)
    this.#counts.set(session.owner, this.#count(session.owner) + 1)
  }

  /** Closes a session and frees its place. */
  discard (session: Session): void {
    session.close()
    if (this.#sessions.get(session.id) !== session) return
    this.#sessions.delete(session.id)
    const left = this.#count(session.owner) - 1
    if (left === 0) this.#counts.delete(session.owner)
    else this.#counts.set(session.owner, left)
  }

  #count (owner: string): number {
    return this.#counts.get(owner) ?? 0
  }
}
