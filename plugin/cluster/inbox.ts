import type { Chunk } from './messages.js'

/** Puts the chunks of each peer together again. */
export class Inbox {
  /** By sender, the start of a message whose end is still to come. */
  readonly #unfinished = new Map<string, { chunk: number, text: string, expiry: NodeJS.Timeout }>()

  /** After `patienceMs` with no further chunk, a sender is gone or has taken the rest back. */
  constructor (private readonly patienceMs: number) {}

  /** Returns the JSON of each message that ends in this chunk, unless a part of it was lost. */
  add (from: string, { number, continues, text }: Chunk): string[] {
    const earlier = this.#unfinished.get(from)
    const forget = (): boolean => this.#unfinished.delete(from)
    clearTimeout(earlier?.expiry)
    forget()

    const lines = text.split('\n')
    if (continues !== undefined) {
      if (earlier?.chunk === continues) lines[0] = earlier.text + lines[0]
      else lines.shift()
    }
    const rest = lines.pop()
    if (rest) {
      const expiry = setTimeout(forget, this.patienceMs).unref()
      this.#unfinished.set(from, { chunk: number, text: rest, expiry })
    }
    return lines
  }
}
