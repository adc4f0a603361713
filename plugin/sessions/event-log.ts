import { holdsRights } from '../call/caller.js'
import { type BudgetHolder, eventLogBudget } from '../limits/budget.js'
import { MAX_EVENT_LOG } from '../limits/limits.js'
import { weighText } from '../limits/weight.js'
import type { MessageFrame } from '../http/sink.js'

/** How long a client has to resume a broken stream. */
export const RETENTION_MS = 2 * 60_000
/** Roughly what an entry costs in bytes, beside its JSON. */
const OVERHEAD = 300

interface Entry {
  stream: string
  number: number
  frame: MessageFrame
  /** What a token needs to be sent it again. */
  rights: readonly string[]
  expiresAt: number
}

/** The recent events of one session, oldest first. */
export class EventLog implements BudgetHolder {
  #entries: Entry[] = []
  #size = 0
  #expiry: NodeJS.Timeout | undefined

  /** When all logs together are too large, the largest goes first. */
  get rank (): number {
    return -this.#size
  }

  add (stream: string, number: number, frame: MessageFrame, rights: readonly string[]): void {
    const size = sizeOf(frame)
    // A quarter goes at once, since each drop copies the entries that stay.
    if (this.#size + size > MAX_EVENT_LOG) {
      this.#dropWhile(() => this.#size + size > MAX_EVENT_LOG * 0.75)
    }
    this.#entries.push({ stream, number, frame, rights, expiresAt: Date.now() + RETENTION_MS })
    this.#size += size
    this.#expiry ??= setInterval(() => this.#expire(), RETENTION_MS / 4).unref()
    eventLogBudget.set(this, this.#size)
  }

  /** What is left of a stream after the event with this number. */
  after (stream: string, number: number, held: readonly string[]): MessageFrame[] {
    this.#expire()
    return this.#entries
      .filter((entry) => entry.stream === stream && entry.number > number)
      .filter(({ rights }) => holdsRights(held, rights))
      .map(({ frame }) => frame)
  }

  release (): void {
    this.#entries = []
    this.#size = 0
    clearInterval(this.#expiry)
    this.#expiry = undefined
    eventLogBudget.set(this, 0)
  }

  #expire (): void {
    const now = Date.now()
    this.#dropWhile(({ expiresAt }) => expiresAt <= now)
    if (this.#size === 0) this.release()
    else eventLogBudget.set(this, this.#size)
  }

  #dropWhile (condition: (oldest: Entry) => boolean): void {
    let count = 0
    for (const oldest of this.#entries) {
      if (!condition(oldest)) break
      this.#size -= sizeOf(oldest.frame)
      count++
    }
    this.#entries.splice(0, count)
  }
}

function sizeOf ({ json }: MessageFrame): number {
  return weighText(json) + OVERHEAD
}
