import type { MessageOf } from './messages.js'

export type Piece = MessageOf<'piece'>

/** In characters. Redis drops a subscriber for a single message that is over its buffer's limit. */
export const PIECE_SIZE = 128 * 1024
/** Twice the life of a lease, so the sender is gone or has taken the rest back. */
const MAX_IDLE_BEATS = 20

let messageCount = 0

/** A cut may part a surrogate pair. JSON escapes each half, and they are joined again. */
export function split (json: string): Piece[] {
  const message = ++messageCount
  const count = Math.ceil(json.length / PIECE_SIZE)
  return Array.from({ length: count }, (_, index) => {
    const text = json.slice(index * PIECE_SIZE, (index + 1) * PIECE_SIZE)
    return { type: 'piece', message, index, count, text }
  })
}

/** Puts large messages together again. Each sender has at most one under way. */
export class Assembler {
  readonly #bySender = new Map<string, { message: number, texts: string[], idleBeats: number }>()

  /** Returns the message's JSON with its last piece, unless one was lost. */
  add (from: string, { message, index, count, text }: Piece): string | undefined {
    if (index === 0) this.#bySender.set(from, { message, texts: [], idleBeats: 0 })
    const partial = this.#bySender.get(from)
    if (partial?.message !== message || partial.texts.length !== index) return undefined
    partial.idleBeats = 0
    if (partial.texts.push(text) < count) return undefined
    this.#bySender.delete(from)
    return partial.texts.join('')
  }

  onBeat (): void {
    for (const [from, partial] of this.#bySender) {
      if (++partial.idleBeats > MAX_IDLE_BEATS) this.#bySender.delete(from)
    }
  }
}
