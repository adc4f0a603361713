import type { Scope } from '../call/backend.js'
import type { Call } from '../call/call.js'
import { identifyIfNamed, rightsOf } from '../call/caller.js'

/** A handler that was told to stop may not have noticed yet, and no response says when it has. */
const LINGER_MS = 60_000

/** Whose calls a server is working on. A message that names no call is safe only with one owner. */
export class Owners {
  readonly #counts = new Map<unknown, number>()

  constructor (private readonly scope: Scope) {}

  get isOne (): boolean {
    return this.#counts.size <= 1
  }

  async during<Value> (call: Call, work: () => Value | Promise<Value>): Promise<Value> {
    const { caller } = call
    const isNamed = this.scope === 'process' && caller.leg.hasOwners
    const name = isNamed ? (await identifyIfNamed(caller)).owner : ''
    // On a server for all, one with no name could be anyone. Two tokens may differ in their rights.
    const isAnyone = this.scope === 'process' && name === ''
    const owner = isAnyone ? {} : JSON.stringify([name, rightsOf(caller).sort()])
    this.#count(owner, 1)
    try {
      return await work()
    } finally {
      if (call.abortReason === undefined) this.#count(owner, -1)
      else setTimeout(this.#count.bind(this, owner, -1), LINGER_MS).unref()
    }
  }

  #count (owner: unknown, change: number): void {
    const calls = (this.#counts.get(owner) ?? 0) + change
    if (calls === 0) this.#counts.delete(owner)
    else this.#counts.set(owner, calls)
  }
}
