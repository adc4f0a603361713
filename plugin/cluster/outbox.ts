import { setImmediate } from 'node:timers/promises'
import type { Backlog } from '../limits/unsent.js'
import type { ChunkHeader } from './pubsub.js'

/** Redis drops a subscriber for a single PUBLISH that is over its buffer's limit. */
const CHUNK_BYTES = 128 * 1024
// By default Redis also drops one that is 32 MB behind, which fails every relay to that instance.
// So a sender asks for an acknowledgement after so many bytes, and stops while so many are due.
const ACK_EVERY = 256 * 1024
const MAX_ACKS_DUE = 4

interface Line {
  /** What has not gone out yet. */
  rest: Buffer
  backlog: Backlog
  /** The chunk in which its last part went out, if it needs more than one. */
  lastChunk?: number
  delivered: Promise<boolean>
  settle (isDelivered: boolean): void
}

/** Shared by all outboxes, so that no number is used twice with one key. */
let chunkCount = 0

/** The lines of JSON that wait for one peer. They go out in order, cut into chunks. */
export class Outbox {
  readonly #queue = new Set<Line>()
  #acksDue = 0
  #bytesSinceAsking = 0
  #isSending = false

  /** `publish` resolves to false if nobody got the chunk. */
  constructor (private readonly publish: (header: ChunkHeader, data: Buffer) => Promise<boolean>) {}

  get isIdle (): boolean {
    return !this.#isSending && this.#queue.size === 0 && this.#acksDue === 0
  }

  /** Resolves to false only if it is certain that nobody got the whole line. */
  add (json: string, backlog: Backlog): Promise<boolean> {
    const rest = Buffer.from(`${json}\n`)
    let settle!: Line['settle']
    const delivered = new Promise<boolean>((resolve) => { settle = resolve })
    this.#queue.add({ rest, backlog, delivered, settle })
    backlog.change(rest.length)
    this.#send()
    return delivered
  }

  /** Resolves when all that waits now has gone out, or was dropped. */
  flushed (): Promise<unknown> {
    return Promise.all(Array.from(this.#queue, ({ delivered }) => delivered))
  }

  /** Drops what waits for one reader, or else all. */
  takeBack (backlog?: Backlog): void {
    if (backlog?.size === 0) return
    for (const line of this.#queue) if (line.backlog === (backlog ?? line.backlog)) this.#drop(line)
  }

  /** With no `count`, it stops waiting for any acknowledgement, as some may have been lost. */
  acknowledge (count = Infinity): void {
    this.#acksDue = Math.max(this.#acksDue - count, 0)
    // A line that only waits for its turn does not have a reader who has stopped.
    for (const { backlog } of this.#queue) backlog.noteProgress()
    this.#send()
  }

  #drop (line: Line): void {
    this.#queue.delete(line)
    line.backlog.change(-line.rest.length)
    line.settle(false)
  }

  async #send (): Promise<void> {
    if (this.#isSending) return
    this.#isSending = true
    // What is added in the same turn of the event loop shares a chunk.
    await setImmediate()
    while (this.#queue.size > 0 && this.#acksDue < MAX_ACKS_DUE) await this.#sendChunk()
    this.#isSending = false
  }

  async #sendChunk (): Promise<void> {
    const [first] = this.#queue
    const header: ChunkHeader = { number: ++chunkCount, continues: first?.lastChunk }
    const parts = new Map<Line, Buffer>()
    let room = CHUNK_BYTES
    for (const line of this.#queue) {
      const part = line.rest.subarray(0, room)
      parts.set(line, part)
      line.rest = line.rest.subarray(room)
      line.lastChunk = header.number
      line.backlog.change(-part.length)
      if (line.rest.length === 0) this.#queue.delete(line)
      room -= part.length
      if (room === 0) break
    }
    this.#bytesSinceAsking += CHUNK_BYTES - room
    if (this.#bytesSinceAsking >= ACK_EVERY) {
      header.wantsAck = true
      this.#acksDue++
      this.#bytesSinceAsking = 0
    }

    const isDelivered = await this.publish(header, Buffer.concat([...parts.values()]))
    for (const line of parts.keys()) {
      if (line.rest.length === 0) line.settle(isDelivered)
      // The rest of a line is of no use to one who has missed a part.
      else if (!isDelivered && this.#queue.has(line)) this.#drop(line)
    }
  }
}
