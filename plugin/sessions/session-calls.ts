import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { Activity } from './activity.js'
import type { MessageTarget } from './call-group.js'
import type { Call } from './call.js'
import type { Caller } from './caller.js'
import type { Connection } from './engine.js'

/** Calls in flight on one session. */
const MAX_CALLS = 1000

/** Stands between a session's messages and its connection, and keeps track of the calls. */
export class SessionCalls implements MessageTarget {
  /** An array, because a `Set` that fills and empties with each call is rebuilt each time. */
  readonly #running: Call[] = []
  #onIdle: Array<() => void> | undefined

  constructor (
    readonly connection: Connection,
    private readonly activity: Activity,
    private readonly onStart: (call: Call) => void
  ) {}

  get size (): number {
    return this.#running.length
  }

  get hasWaiters (): boolean {
    return Boolean(this.#onIdle?.length)
  }

  /** Throws a refusal if `count` more calls would be too many. */
  checkRoom (count: number): void {
    if (this.size + count <= MAX_CALLS) return
    const cause = `A session has at most ${MAX_CALLS} calls in flight. Await or cancel some.`
    throw new Refused(refusal('too-many-calls', cause))
  }

  call (call: Call): void {
    this.#running.push(call)
    this.activity.begin()
    this.onStart(call)
    this.connection.call(call)
  }

  receive (message: JsonObject, caller: Caller): void {
    if (message.method === 'notifications/cancelled') this.#cancel(message, caller)
    else this.connection.receive(message, caller)
  }

  ended (call: Call): void {
    // The last one takes its place, since their order does not matter.
    const last = this.#running.pop() as Call
    if (last !== call) this.#running[this.#running.indexOf(call)] = last
    if (this.size === 0 && this.#onIdle) for (const resolve of this.#onIdle.splice(0)) resolve()
    this.activity.end()
  }

  /** Resolves when the last of the calls that are running has ended. */
  whenIdle (): Promise<void> {
    return new Promise((resolve) => (this.#onIdle ??= []).push(resolve))
  }

  close (): void {
    for (const call of [...this.#running]) call.abort()
    this.connection.close()
  }

  #cancel (notification: JsonObject, { log }: Caller): void {
    const { requestId, reason } = objectOrEmpty(notification.params)
    const [call, other] = this.#running
      .filter(({ message, isAborted }) => message.id === requestId && !isAborted)
    if (other === undefined) return call?.cancel(typeof reason === 'string' ? reason : 'Cancelled.')
    // Some hosted clients give all their calls the same id. A guess could stop the wrong one.
    log.warn('Ignored an MCP cancellation, because several calls in flight have its request id')
  }
}
