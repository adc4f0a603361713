import { type BudgetHolder, unreadBudget } from '../limits/memory.js'

/** As for a reader on this instance. A single message may be larger. */
const MAX_BACKLOG = 16 * 2 ** 20

/** What one relay has waiting for its peer. It counts as a response that is not read yet. */
export class Backlog implements BudgetHolder {
  /** When some of it last went out, or it began to wait. */
  rank = 0
  size = 0

  /** `release` must take the waiting messages back, and end the relay. */
  constructor (readonly release: () => void) {}

  get isFull (): boolean {
    return this.size > MAX_BACKLOG
  }

  change (by: number): void {
    if (this.size === 0 || by < 0) this.rank = performance.now()
    // The budget may have released it in the middle of a batch, whose rest is still subtracted.
    this.size = Math.max(this.size + by, 0)
    unreadBudget.set(this, this.size)
  }
}
