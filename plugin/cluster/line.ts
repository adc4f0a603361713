import type { JsonObject } from '../protocol/json.js'
import type { Line } from '../sessions/cluster.js'
import type { ClusterMessage, MessageOf, Peer } from './messages.js'

/** One end of a line between the instance that received a request and its session's home. */
export class RedisLine implements Line {
  readonly #handlers = new Map<unknown, (note: JsonObject) => void>()
  readonly #closeListeners: Array<() => void> = []
  #isOpen = true
  #holds = 0

  /** `transmit` sends a note to the other end, or `null` to close it. */
  constructor (
    readonly peer: Peer, private readonly transmit: (note: JsonObject | null) => Promise<unknown>
  ) {}

  async send (note: JsonObject): Promise<void> {
    if (this.#isOpen) await this.transmit(note)
  }

  on (type: string, handler: (note: JsonObject) => void): void {
    this.#handlers.set(type, handler)
  }

  onClose (listener: () => void): void {
    if (this.#isOpen) this.#closeListeners.push(listener)
    else listener()
  }

  retain (): void {
    this.#holds++
  }

  release (): void {
    if (--this.#holds === 0) this.abandon()
  }

  receive (message: ClusterMessage): void {
    const { note } = message as MessageOf<'note'>
    if (note === null) this.close()
    else this.#handlers.get(note.type)?.(note)
  }

  /** Closes both ends. */
  abandon (): void {
    if (this.#isOpen) this.transmit(null)
    this.close()
  }

  close (): void {
    this.#isOpen = false
    for (const listener of this.#closeListeners.splice(0)) listener()
  }
}
