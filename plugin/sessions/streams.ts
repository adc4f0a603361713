import { randomBytes } from 'node:crypto'
import type { RequestId } from '../../types/classify.js'
import type { ResponseSink } from '../http/sink.js'
import type { Caller, SerializedRequest } from './caller.js'
import { type EventPosition, parseEventId } from './event-id.js'
import { EventLog, RETENTION_MS } from './event-log.js'
import type { Notification, Notifier, ServerEvent, Subscriber } from './notifier.js'
import { ResumableStream } from './resumable-stream.js'

/** Keeps the streams of this process apart from those that a session had in an earlier home. */
const PROCESS_TAG = randomBytes(6).toString('base64url')
let streamCount = 0

/** The event streams of one session, and the log from which they are resumed. */
export class SessionStreams implements Subscriber {
  readonly #log = new EventLog()
  /** Those that can still get events. */
  readonly #live = new Map<string, ResumableStream>()
  #standing: ResumableStream | undefined

  constructor (
    private readonly notifier: Notifier,
    readonly tenant: string | undefined,
    readonly wants: (event: ServerEvent) => boolean
  ) {}

  /** Makes the stream for the calls of a POST, or with no `pending`, a GET stream. */
  create ({ isResumable }: SerializedRequest, pending?: RequestId[]): ResumableStream {
    const key = PROCESS_TAG + (streamCount++).toString(36)
    const stream = new ResumableStream(key, isResumable ? this.#log : undefined, pending)
    this.#live.set(key, stream)
    return stream
  }

  end (stream: ResumableStream): void {
    this.#live.delete(stream.key)
    stream.detach()
  }

  /** Serves a GET, and resolves when its reader has left or has all there is. */
  async serve ({ sent, sink }: Caller): Promise<void> {
    const position = parseEventId(sent.resumeAfter)
    const isCall = position?.pending !== undefined
    if (position !== undefined && (isCall || position.stream === this.#currentStanding()?.key)) {
      return this.#resume(position, sink)
    }
    // A session has one GET stream. The newer wins, since the older may have died unnoticed.
    this.#endStanding()
    this.#standing = this.create(sent)
    this.notifier.subscribe(this)
    return this.#standing.open(sink)
  }

  /** Sends a message that belongs to no call. */
  send (json: string): void {
    this.#currentStanding()?.put({ type: 'message', json })
  }

  deliver ({ json }: Notification): void {
    this.send(json)
  }

  pauseStanding (): void {
    this.#standing?.pause()
  }

  /** The streams of calls have ended with their calls by now. */
  close (): void {
    this.#endStanding()
    this.#log.release()
  }

  async #resume ({ stream: key, number }: EventPosition, sink: ResponseSink): Promise<void> {
    const missed = this.#log.after(key, number)
    const stream = this.#live.get(key)
    if (stream === undefined && missed.length === 0) return
    sink.put({ type: 'open' })
    for (const frame of missed) sink.put(frame)
    await stream?.attach(sink)
  }

  /** The GET stream, for as long as it has a reader or one could still resume it. */
  #currentStanding (): ResumableStream | undefined {
    const leftAt = this.#standing?.leftAt
    if (leftAt !== undefined && Date.now() - leftAt >= RETENTION_MS) this.#endStanding()
    return this.#standing
  }

  #endStanding (): void {
    if (this.#standing !== undefined) this.end(this.#standing)
    this.#standing = undefined
    this.notifier.unsubscribe(this)
  }
}
