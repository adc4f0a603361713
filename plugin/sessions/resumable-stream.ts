import { setImmediate as nextTurn } from 'node:timers/promises'
import type { RequestId } from '../../types/classify.js'
import { holdsRights } from '../call/caller.js'
import { pendingPrefix, STANDING_PREFIX } from '../http/event-id.js'
import type { MessageFrame, ResponseFrame, ResponseSink } from '../http/sink.js'
import { errorResponse } from '../protocol/messages.js'
import type { EventLog } from './event-log.js'

/**
 * One event stream of a session: that of a POST's calls, or the GET stream. It outlives the
 * connection of its reader, and another reader can take over where that one stopped.
 * So a disconnect does not cancel a session's calls.
 * https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#sending-messages-to-the-server
 */
export class ResumableStream {
  /** When its last reader left, while it has none. */
  leftAt: number | undefined
  #reader: ResponseSink | undefined
  #letReaderGo: (() => void) | undefined
  #count = 0
  #idPrefix: string | undefined

  /** With no `log`, events get no ids and are not kept. A GET stream has no `pending`. */
  constructor (
    readonly key: string,
    /** Those of the token that began it. */
    readonly rights: string[],
    private readonly log: EventLog | undefined,
    private pending?: RequestId[]
  ) {
    if (log !== undefined) this.#idPrefix = pending ? pendingPrefix(pending) : STANDING_PREFIX
  }

  get isResumable (): boolean {
    return this.#idPrefix !== undefined
  }

  isOpenTo (rights: readonly string[]): boolean {
    return holdsRights(rights, this.rights)
  }

  /** Takes its first reader, and resolves when that one leaves or the stream ends. */
  open (reader: ResponseSink): Promise<void> {
    // An event with only an id lets the client resume even before the first message.
    reader.put({ type: 'open', eventId: this.#eventId() })
    return this.attach(reader)
  }

  /** Takes a reader in place of the last, whose connection may have died unnoticed. */
  attach (reader: ResponseSink): Promise<void> {
    this.pause()
    this.#reader = reader
    this.leftAt = undefined
    return new Promise((resolve) => {
      this.#letReaderGo = resolve
      reader.onDrop(() => {
        if (this.#reader === reader) this.detach()
      })
    })
  }

  /** Sends the reader away, to come back for the rest. */
  pause (): void {
    if (!this.isResumable) return
    this.#reader?.put({ type: 'pause' })
    this.detach()
  }

  detach (): void {
    this.#reader = undefined
    this.leftAt = Date.now()
    this.#letReaderGo?.()
  }

  put (frame: ResponseFrame): void {
    // A reader that comes back must find the error in the log.
    if (frame.type === 'refusal') {
      const [id] = this.pending as RequestId[]
      const { code, message, data } = frame.refusal.body.error
      frame = { type: 'message', id, json: JSON.stringify(errorResponse(id, code, message, data)) }
    }
    if (frame.type === 'message' && this.isResumable) this.#record(frame)
    this.#reader?.put(frame)
  }

  async drained (): Promise<void> {
    // With no reader to wait for, a loop of progress would keep the event loop to itself.
    await (this.#reader?.drained() ?? nextTurn())
  }

  #record (frame: MessageFrame): void {
    if (frame.id !== undefined && this.pending !== undefined) {
      this.pending = this.pending.filter((id) => id !== frame.id)
      this.#idPrefix = pendingPrefix(this.pending)
    }
    this.#count++
    frame.eventId = this.#eventId()
    this.log?.add(this.key, this.#count, frame, this.rights)
  }

  #eventId (): string | undefined {
    return this.#idPrefix && `${this.#idPrefix}.${this.key}.${this.#count}`
  }
}
