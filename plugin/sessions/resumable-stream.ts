import { setImmediate as nextTurn } from 'node:timers/promises'
import { type EventPosition, formatEventId } from '../http/event-id.js'
import type { ResponseFrame, ResponseSink } from '../http/sink.js'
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

  constructor (
    /** That of its last event. */
    readonly position: EventPosition,
    /** Those of the token that has read it last. A later reader needs them too. */
    public rights: readonly string[],
    /** With none, events get no ids and are not kept. */
    private readonly log: EventLog | undefined
  ) {}

  /** Takes its first reader, and resolves when that one leaves or the stream ends. */
  open (reader: ResponseSink): Promise<void> {
    // An event with only an id lets the client resume even before the first message.
    reader.put({ type: 'open', eventId: this.log && formatEventId(this.position) })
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
    if (this.log === undefined) return
    this.#reader?.put({ type: 'pause' })
    this.detach()
  }

  detach (): void {
    this.#reader = undefined
    this.leftAt = Date.now()
    this.#letReaderGo?.()
  }

  put (frame: ResponseFrame): void {
    const { position, log } = this
    if (frame.type === 'message' && log !== undefined) {
      position.number++
      position.pending = position.pending?.filter((id) => id !== frame.id)
      frame.eventId = formatEventId(position)
      log.add(position.stream, position.number, frame, this.rights)
    }
    this.#reader?.put(frame)
  }

  async drained (): Promise<void> {
    // With no reader to wait for, a loop of progress would keep the event loop to itself.
    await (this.#reader?.drained() ?? nextTurn())
  }
}
