import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import { type BudgetHolder, STALLED_MS, unreadBudget } from '../limits/memory.js'

/** What may wait for one reader. A single message may be larger. */
const MAX_BACKLOG = 16 * 2 ** 20
/**
 * The most that Node is handed at a time. What it holds is outside every limit here, and on
 * HTTP/2 it counts towards the connection's memory, at whose end other streams are refused.
 */
const CHUNK = 32 * 1024

/** Ends the connection of a client that does not read what it asked for. */
export function cutOff (reply: FastifyReply, backlog: number): void {
  const mebibytes = Math.floor(backlog / 2 ** 20)
  reply.log.warn('Cut off an MCP response whose reader is %d MiB behind', mebibytes)
  reply.raw.destroy()
}

/** The body of a response, handed to Node as fast as the client reads it. */
export class ResponseBody extends Readable implements BudgetHolder {
  /** When the reader last took something, or began to fall behind. */
  rank = 0
  /** Called once Fastify has run its hooks and begins to send. */
  onStart: (() => void) | undefined
  #queue: Array<string | Buffer> = []
  #backlog = 0
  #isWanted = false
  #isEnding = false
  #caughtUp: Promise<void> | undefined
  #resolveCaughtUp: (() => void) | undefined

  constructor (private readonly reply: FastifyReply) {
    super({ highWaterMark: CHUNK })
  }

  get isActive (): boolean {
    return performance.now() - this.rank < STALLED_MS
  }

  get isBehind (): boolean {
    return this.#backlog > 0
  }

  add (text: string): void {
    if (this.destroyed) return
    if (this.#backlog > MAX_BACKLOG) return this.release()
    if (this.#backlog === 0) this.rank = performance.now()
    // Long text becomes bytes, because a slice of a string could split a character.
    const piece = text.length > CHUNK ? Buffer.from(text) : text
    this.#queue.push(piece)
    this.#backlog += piece.length
    this.#flush()
  }

  finish (): void {
    this.#isEnding = true
    this.#flush()
  }

  async drained (): Promise<void> {
    if (this.#backlog < CHUNK) return
    this.#caughtUp ??= new Promise((resolve) => { this.#resolveCaughtUp = resolve })
    await this.#caughtUp
  }

  release (): void {
    cutOff(this.reply, this.#backlog)
    this.destroy()
  }

  override _read (): void {
    this.onStart?.()
    this.onStart = undefined
    this.#isWanted = true
    this.#flush()
  }

  override _destroy (error: Error | null, done: (error: Error | null) => void): void {
    this.#queue = []
    this.#backlog = 0
    unreadBudget.set(this, 0)
    this.#resolveCaughtUp?.()
    done(error)
  }

  #flush (): void {
    if (this.#isWanted && this.#backlog > 0) {
      const chunk = this.#takeChunk()
      this.#backlog -= chunk.length
      this.#isWanted = false
      this.rank = performance.now()
      this.push(chunk)
    }
    unreadBudget.set(this, this.#backlog)
    if (this.#backlog > 0) return
    this.#resolveCaughtUp?.()
    this.#caughtUp = undefined
    if (this.#isEnding) this.push(null)
  }

  /** A slice of a long piece, or as many short ones as fill a chunk. */
  #takeChunk (): string | Buffer {
    const queue = this.#queue
    const [first] = queue
    if (Buffer.isBuffer(first)) {
      if (first.length > CHUNK) queue[0] = first.subarray(CHUNK)
      else queue.shift()
      return first.subarray(0, CHUNK)
    }
    let chunk = ''
    let count = 0
    while (typeof queue[count] === 'string' && chunk.length < CHUNK) chunk += queue[count++]
    queue.splice(0, count)
    return chunk
  }
}
