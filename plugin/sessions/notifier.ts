import type { ServerEvent } from '../protocol/events.js'

/** An open stream. */
export interface Subscriber {
  readonly tenant: string | undefined
  /** Returns whether it wanted the event. */
  deliver (event: ServerEvent): boolean
}

/** Bytes written in one turn of the event loop. Between turns, readers get to catch up. */
const BYTES_PER_TURN = 2 ** 20
/** Asking a subscriber whether it wants an event takes about as long as writing this many bytes. */
const COST_OF_ASKING = 16
/** With more than this waiting, events come faster than turns do, so they go out at once. */
const MAX_QUEUED = 16 * 2 ** 20

/** Brings the events of one endpoint to its open streams, and to the other instances. */
export class Notifier {
  /** Set by a cluster. */
  forward: ((event: ServerEvent) => void) | undefined
  readonly subscribers = new Set<Subscriber>()
  /** By their JSON, so that an event that is still waiting absorbs its repeats. */
  readonly #queue = new Map<string, { event: ServerEvent, isOwn: boolean }>()
  #queuedBytes = 0
  #turn: NodeJS.Immediate | undefined

  /** An event that `isOwn` is of this instance, and goes to the others too. */
  add (event: ServerEvent, isOwn: boolean): void {
    if (this.#queuedBytes > MAX_QUEUED) this.flush()
    const json = JSON.stringify(event)
    const waiting = this.#queue.get(json)
    if (waiting === undefined) this.#queuedBytes += json.length
    this.#queue.set(json, { event, isOwn: isOwn || waiting?.isOwn === true })
    this.#schedule()
  }

  /** Delivers what is waiting, until `limit` bytes have been written. */
  flush (limit = Infinity): void {
    let written = 0
    for (const [json, { event, isOwn }] of this.#queue) {
      if (written >= limit) return this.#schedule()
      this.#queue.delete(json)
      this.#queuedBytes -= json.length
      if (isOwn) this.forward?.(event)
      for (const subscriber of this.subscribers) {
        const mayHear = event.tenant === undefined || event.tenant === subscriber.tenant
        written += mayHear && subscriber.deliver(event) ? json.length : COST_OF_ASKING
      }
    }
  }

  #schedule (): void {
    this.#turn ??= setImmediate(() => {
      this.#turn = undefined
      this.flush(BYTES_PER_TURN)
    })
  }
}
