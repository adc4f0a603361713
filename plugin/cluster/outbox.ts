import { setImmediate } from 'node:timers/promises'
import { type Backlog, holdRoom } from '../limits/unsent.js'
import { type Piece, PIECE_SIZE, split } from './pieces.js'

// By default Redis drops a subscriber that is 32 MB behind, which fails every relay to that
// instance. So a sender stays only this many bytes ahead of what its peer has acknowledged.
const WINDOW = 2 ** 20
/** Small calls share one acknowledgement for this many bytes, so they hardly pay for it. */
const MARK_EVERY = WINDOW / 4

/** Takes the JSON of messages, joined by commas. Resolves to false if nobody got them. */
export type Publish = (messages: string) => Promise<boolean>

interface Entry {
  /** A piece is serialized only when it goes out, so that no second copy of it has to wait. */
  content: string | Piece
  size: number
  backlog: Backlog | undefined
}

/** Messages that go out in one PUBLISH. */
class Batch {
  entries: Entry[] = []
  size = 0
  settle!: (isDelivered: boolean) => void
  readonly delivered = new Promise<boolean>((resolve) => { this.settle = resolve })
}

/** Shared by all outboxes, so that a late `ack` cannot be taken for one of a newer outbox. */
let markCount = 0

/** The messages that wait for one peer. They go out in order, and small ones in batches. */
export class Outbox {
  /** Settles when all that was added so far has gone out. */
  flushed: Promise<unknown> | undefined
  readonly #queue: Batch[] = []
  /** The marks that the peer has not answered yet, each with the bytes that it stands for. */
  #marks: Array<{ mark: number, bytes: number }> = []
  #unmarkedBytes = 0
  #isSending = false

  constructor (private readonly publish: Publish) {}

  get isIdle (): boolean {
    return !this.#isSending && this.#queue.length === 0 && this.#marks.length === 0
  }

  /** Resolves to false only if it is certain that nobody got the whole message. */
  add (json: string, backlog?: Backlog): Promise<boolean> {
    let delivered: Promise<boolean>
    if (json.length > PIECE_SIZE) {
      const pieces = split(json).map((piece) => this.#append(piece, piece.text.length, backlog))
      delivered = Promise.all(pieces).then((results) => results.every(Boolean))
    } else {
      delivered = this.#append(json, json.length, backlog)
    }
    this.flushed = delivered
    this.#send()
    if (backlog === undefined) delivered.then(holdRoom(json.length))
    else backlog.change(json.length)
    return delivered
  }

  takeBack (backlog: Backlog): void {
    if (backlog.size === 0) return
    for (const batch of this.#queue) {
      batch.entries = batch.entries.filter((entry) => entry.backlog !== backlog)
    }
    backlog.change(-backlog.size)
  }

  /** Without a mark, stops waiting for any, as their answers may have been lost. */
  acknowledge (upTo = Infinity): void {
    this.#marks = this.#marks.filter(({ mark }) => mark > upTo)
    this.#send()
  }

  /** For a peer that is gone. */
  discard (): void {
    for (const batch of this.#queue.splice(0)) {
      takeMessages(batch)
      batch.settle(false)
    }
    this.#marks = []
  }

  #append (content: Entry['content'], size: number, backlog?: Backlog): Promise<boolean> {
    let batch = this.#queue.at(-1)
    if (batch === undefined || batch.size >= PIECE_SIZE) this.#queue.push(batch = new Batch())
    batch.entries.push({ content, size, backlog })
    batch.size += size
    return batch.delivered
  }

  async #send (): Promise<void> {
    if (this.#isSending) return
    this.#isSending = true
    // What is added in the same turn of the event loop shares a batch.
    await setImmediate()
    while (this.#queue.length > 0 && this.#unacknowledgedBytes() < WINDOW) {
      const batch = this.#queue.shift() as Batch
      const messages = takeMessages(batch).map(serialize).join(',')
      batch.settle(messages !== '' && await this.publish(this.#withMark(messages)))
    }
    this.#isSending = false
  }

  #unacknowledgedBytes (): number {
    return this.#marks.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  #withMark (messages: string): string {
    this.#unmarkedBytes += Buffer.byteLength(messages)
    if (this.#unmarkedBytes < MARK_EVERY) return messages
    const mark = ++markCount
    this.#marks.push({ mark, bytes: this.#unmarkedBytes })
    this.#unmarkedBytes = 0
    return `${messages},{"type":"mark","mark":${mark}}`
  }
}

function takeMessages (batch: Batch): Entry[] {
  const entries = batch.entries.splice(0)
  for (const { backlog, size } of entries) backlog?.change(-size)
  return entries
}

function serialize ({ content }: Entry): string {
  return typeof content === 'string' ? content : JSON.stringify(content)
}
