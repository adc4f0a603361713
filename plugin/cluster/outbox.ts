import { setImmediate } from 'node:timers/promises'
import { type Backlog, holdRoom } from '../limits/unsent.js'
import type { Chunk } from './messages.js'

/** In characters. Redis drops a subscriber for a single PUBLISH that is over its buffer's limit. */
const CHUNK_SIZE = 128 * 1024
// By default Redis drops a subscriber that is 32 MB behind, which fails every relay to that
// instance. So a sender stays only this many bytes ahead of what its peer has acknowledged.
const WINDOW = 2 ** 20
/** Small calls share one acknowledgement for this many bytes, so they hardly pay for it. */
const ACK_EVERY = WINDOW / 4

interface Message {
  /** What has not gone out yet. */
  rest: string
  backlog: Backlog | undefined
  /** The chunk in which its last part went out, if it needs more than one. */
  lastChunk?: number
  delivered: Promise<boolean>
  settle (isDelivered: boolean): void
}

/** Shared by all outboxes, so that a late `ack` cannot be taken for one of a newer outbox. */
let chunkCount = 0

/** The messages that wait for one peer. They go out in order, as lines that are cut into chunks. */
export class Outbox {
  readonly #queue = new Set<Message>()
  /** The chunks whose `ack` has not come yet, each with the bytes that it stands for. */
  #awaited: Array<{ chunk: number, bytes: number }> = []
  #bytesSinceAsking = 0
  #isSending = false
  #lastPublish: Promise<boolean> | undefined

  /** `publish` resolves to false if nobody got the chunk. */
  constructor (private readonly publish: (chunk: Chunk) => Promise<boolean>) {}

  get isIdle (): boolean {
    return !this.#isSending && this.#queue.size === 0 && this.#awaited.length === 0
  }

  /** Resolves to false only if it is certain that nobody got the whole message. */
  add (json: string, backlog?: Backlog): Promise<boolean> {
    const rest = `${json}\n`
    let settle!: Message['settle']
    const delivered = new Promise<boolean>((resolve) => { settle = resolve })
    this.#queue.add({ rest, backlog, delivered, settle })
    if (backlog === undefined) delivered.then(holdRoom(rest.length))
    else backlog.change(rest.length)
    this.#send()
    return delivered
  }

  /** Resolves when all that was added so far has gone out, or was dropped. */
  async flushed (): Promise<void> {
    await Promise.all([this.#lastPublish, ...Array.from(this.#queue, ({ delivered }) => delivered)])
  }

  takeBack (backlog: Backlog): void {
    if (backlog.size === 0) return
    for (const message of this.#queue) if (message.backlog === backlog) this.#drop(message)
  }

  /** Without a chunk, stops waiting for any `ack`, as some may have been lost. */
  acknowledge (upTo = Infinity): void {
    this.#awaited = this.#awaited.filter(({ chunk }) => chunk > upTo)
    // A message that only waits for its turn does not have a reader who has stopped.
    for (const { backlog } of this.#queue) backlog?.noteProgress()
    this.#send()
  }

  /** For a peer that is gone. */
  discard (): void {
    for (const message of this.#queue) this.#drop(message)
    this.#awaited = []
  }

  #drop (message: Message): void {
    this.#queue.delete(message)
    message.backlog?.change(-message.rest.length)
    message.settle(false)
  }

  async #send (): Promise<void> {
    if (this.#isSending) return
    this.#isSending = true
    // What is added in the same turn of the event loop shares a chunk.
    await setImmediate()
    while (this.#queue.size > 0 && this.#unacknowledgedBytes() < WINDOW) await this.#sendChunk()
    this.#isSending = false
  }

  async #sendChunk (): Promise<void> {
    const [first] = this.#queue
    const chunk: Chunk = { number: ++chunkCount, continues: first?.lastChunk, text: '' }
    const finished: Message[] = []
    for (const message of this.#queue) {
      const part = firstPart(message.rest, CHUNK_SIZE - chunk.text.length)
      if (part === '') break
      chunk.text += part
      message.rest = message.rest.slice(part.length)
      message.lastChunk = chunk.number
      message.backlog?.change(-part.length)
      if (message.rest !== '') break
      this.#queue.delete(message)
      finished.push(message)
    }
    this.#askForAckIfDue(chunk)
    const isDelivered = await (this.#lastPublish = this.publish(chunk))
    for (const { settle } of finished) settle(isDelivered)
    // The rest of a message is of no use to one who has missed a part.
    const [next] = this.#queue
    if (!isDelivered && next?.lastChunk === chunk.number) this.#drop(next)
  }

  #askForAckIfDue (chunk: Chunk): void {
    this.#bytesSinceAsking += Buffer.byteLength(chunk.text)
    if (this.#bytesSinceAsking < ACK_EVERY) return
    chunk.wantsAck = true
    this.#awaited.push({ chunk: chunk.number, bytes: this.#bytesSinceAsking })
    this.#bytesSinceAsking = 0
  }

  #unacknowledgedBytes (): number {
    return this.#awaited.reduce((sum, { bytes }) => sum + bytes, 0)
  }
}

/** Takes one more character where the cut would part a surrogate pair, which UTF-8 cannot carry. */
function firstPart (text: string, room: number): string {
  if (room <= 0) return ''
  const endsInPair = (text.codePointAt(room - 1) ?? 0) > 0xffff
  return text.slice(0, endsInPair ? room + 1 : room)
}
