import type { RequestId } from '../../types/classify.js'
import { PROTOCOL_VERSION_HEADER } from '../classify/header.js'
import { knowsEmptyEvents } from '../http/event-stream.js'
import type { ResponseFrame } from '../http/sink.js'
import type { CallSink } from './call-group.js'
import type { Caller } from './caller.js'
import type { ResumableStream } from './resumable-stream.js'
import type { SessionStreams } from './streams.js'

/**
 * The response to the calls of one POST in a session. Until it is opened as a resumable stream, a
 * result goes out as plain JSON, which costs the session no stream and no log.
 */
export class PostResponse implements CallSink {
  #stream: ResumableStream | undefined
  #opening: NodeJS.Immediate | undefined
  #postponed: Promise<unknown> | undefined
  #isEnded = false

  /** `onDone` runs when the reader has left, or has all that it will get. */
  constructor (
    private readonly caller: Caller,
    private readonly ids: RequestId[],
    private readonly session: { openStreams (): SessionStreams },
    private readonly onDone: () => void
  ) {}

  get isStream (): boolean {
    return this.#stream !== undefined
  }

  open (): ResumableStream {
    if (this.#stream === undefined) {
      this.#stream = this.session.openStreams().create(this.caller.sent, this.ids)
      this.#stream.open(this.caller.sink).then(this.onDone)
    }
    return this.#stream
  }

  /** Opens it unless its calls end in this turn of the event loop, as most do. */
  openSoon (): void {
    if (this.#stream !== undefined) return
    const schedule = (): void => {
      if (!this.#isEnded) this.#opening = setImmediate(() => this.open())
    }
    if (this.#postponed === undefined) schedule()
    else this.#postponed.then(schedule)
  }

  postponeStream (until: Promise<unknown>): void {
    this.#postponed = until
  }

  /** Closes the client's connection, if the client has been given an event id to resume from. */
  pause (): void {
    if (knowsEmptyEvents(this.caller.sent.headers[PROTOCOL_VERSION_HEADER])) this.open().pause()
  }

  put (frame: ResponseFrame): void {
    const isLast = frame.type !== 'message' || frame.id !== undefined
    const sink = isLast ? this.#stream ?? this.caller.sink : this.open()
    sink.put(frame)
  }

  drained (): Promise<void> {
    return this.open().drained()
  }

  end (): void {
    this.#isEnded = true
    if (this.#opening !== undefined) clearImmediate(this.#opening)
    if (this.#stream === undefined) this.onDone()
    else this.session.openStreams().end(this.#stream)
  }
}
