// What the process may spend on clients that are slow or gone. Every limit here is a share of the
// heap, and holds for all endpoints together.

import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8'

const MIB = 2 ** 20

/** V8 counts its young generation in the heap's limit, though nothing that lasts can stay there. */
const YOUNG_GENERATION = (parseInt(process.versions.node) >= 23 ? 192 : 48) * MIB
const { heap_size_limit: HEAP_LIMIT } = getHeapStatistics()
/** The bytes that the heap has for what lasts. */
export const LASTING_LIMIT = Math.max(HEAP_LIMIT - YOUNG_GENERATION, HEAP_LIMIT / 4)

/** How full the heap is, from 0 to 1. It includes garbage that V8 has not collected yet. */
export function heapUse (): number {
  const lasting = getHeapSpaceStatistics().filter((space) => !space.space_name.startsWith('new_'))
  return lasting.reduce((sum, space) => sum + space.space_used_size, 0) / LASTING_LIMIT
}

/** Kept free for the request at hand. A body of 4 MiB can be 90 MiB once it is parsed. */
const WORKING_ROOM = 144 * MIB

/** From this share of the heap on, nothing that lasts is let in unless something else gives way. */
export const HEAP_FULL = Math.min(Math.max(1 - WORKING_ROOM / LASTING_LIMIT, 0.5), 0.75)

/** Something that holds bytes for a client, and can give them up. */
export interface BudgetHolder {
  /** The holder with the lowest rank is the first to be released. */
  readonly rank: number
  /** Whether it may be about to give its bytes up by itself. */
  readonly isActive?: boolean
  release (): void
}

/** A limit on the bytes of many holders together. */
export class Budget {
  readonly #sizes = new Map<BudgetHolder, number>()
  #total = 0
  /** Raised while active holders keep the total up, so that not every byte causes a sort. */
  #threshold: number

  constructor (private readonly limit: number) {
    this.#threshold = limit
  }

  /** Notes what `holder` holds now. If that is too much, some holders are released. */
  set (holder: BudgetHolder, size: number): void {
    const growth = size - (this.#sizes.get(holder) ?? 0)
    this.#total += growth
    if (size === 0) this.#sizes.delete(holder)
    else this.#sizes.set(holder, size)
    if (this.#total <= this.limit) this.#threshold = this.limit
    // Only growth is checked, because a holder that is being released reports here too.
    else if (growth > 0 && this.#total > this.#threshold) this.#releaseSome()
  }

  #releaseSome (): void {
    const holders = [...this.#sizes.keys()].sort((a, b) => a.rank - b.rank)
    // The last one stays, so that a single result may be larger than the whole budget.
    for (const holder of holders.slice(0, -1)) {
      // Large results that finish together get the time to be read, up to twice the limit.
      const allowed = holder.isActive === true ? 2 * this.limit : this.limit
      // Freeing a little more than is needed keeps the next byte from causing another sort.
      if (this.#total <= allowed * 0.9) break
      this.set(holder, 0)
      holder.release()
    }
    this.#threshold = Math.max(this.limit, this.#total + this.limit / 10)
  }
}

/** A reader that has taken nothing for this long counts as stalled. */
export const STALLED_MS = 1000

/** For responses that clients have not read yet. */
export const unreadBudget = new Budget(Math.min(LASTING_LIMIT / 6, 256 * MIB))

/** For the events that sessions keep, so that a broken stream can be resumed. */
export const eventLogBudget = new Budget(Math.min(LASTING_LIMIT / 12, 128 * MIB))

/** For the calls that wait for their client to answer a question. */
export const waitingBudget = new Budget(LASTING_LIMIT / 6)

/** Roughly what a waiting call holds in bytes beside its JSON, with its request and its stream. */
export const CALL_OVERHEAD = 16 * 1024

/** For JSON kept both as text and parsed, where each small value takes far more than its text. */
export function heldBytes (json: string): number {
  const values = json.length - json.replaceAll(/[{[,]/g, '').length
  return 4 * json.length + 48 * values
}

/** Of the calls that wait, the largest go first, and among those of a like size, the oldest. */
export function rankOfWaiting (size: number): number {
  return -Math.floor(Math.log2(size))
}
