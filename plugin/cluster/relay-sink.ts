import type { FastifyBaseLogger } from 'fastify'
import { interrupted, type ResponseFrame, type ResponseSink } from '../http/sink.js'
import { Backlog } from '../limits/unsent.js'
import type { ClusterMessage, Peer } from './messages.js'
import type { PubSub } from './pubsub.js'

/** How many characters an awaited notification lets pass before it waits for the client itself. */
const DRAIN_EVERY = 256 * 1024

const TOO_SLOW = interrupted('The instance with this connection is too far behind.')

/** On a session's home, sends each frame of a response to the peer that has the client. */
export class RelaySink implements ResponseSink {
  readonly #backlog = new Backlog(() => this.#cutOff())
  readonly #dropListeners: Array<() => void> = []
  #isOpen = true
  #lastSend: Promise<unknown> | undefined
  #sentSinceDrain = 0
  #caughtUp: Promise<void> | undefined
  #resolveCaughtUp: (() => void) | undefined

  constructor (
    private readonly pubSub: PubSub,
    private readonly peer: Peer,
    private readonly relay: number,
    private readonly log: FastifyBaseLogger
  ) {}

  put (frame: ResponseFrame): void {
    if (frame.type === 'message') {
      if (frame.id === undefined && this.#backlog.isSwamped) return this.#cutOff()
      this.#sentSinceDrain += frame.json.length
    }
    this.send({ type: 'part', relay: this.relay, part: frame })
  }

  send (message: ClusterMessage): void {
    if (this.#isOpen) this.#lastSend = this.pubSub.send(this.peer, message, this.#backlog)
  }

  async drained (): Promise<void> {
    const isDue = this.#sentSinceDrain >= DRAIN_EVERY && this.#caughtUp === undefined
    if (isDue && this.#isOpen) {
      this.#sentSinceDrain = 0
      this.#caughtUp = new Promise((resolve) => { this.#resolveCaughtUp = resolve })
      this.send({ type: 'drain', relay: this.relay })
    }
    await (this.#caughtUp ?? this.#lastSend)
  }

  onDrop (listener: () => void): void {
    if (this.#isOpen) this.#dropListeners.push(listener)
    else listener()
  }

  readerCaughtUp (): void {
    this.#resolveCaughtUp?.()
    this.#caughtUp = undefined
  }

  /** Takes no more frames. Those that are waiting still go out. */
  close (): void {
    this.#isOpen = false
    this.#lastSend = undefined
    this.readerCaughtUp()
    for (const listener of this.#dropListeners.splice(0)) listener()
  }

  /** Closes, and drops the frames that are waiting. */
  discard (): void {
    this.pubSub.takeBack(this.peer, this.#backlog)
    this.close()
  }

  #cutOff (): void {
    const mebibytes = Math.floor(this.#backlog.size / 2 ** 20)
    this.log.warn('Cut off a relayed MCP response whose instance is %d MiB behind', mebibytes)
    this.discard()
    const part: ResponseFrame = { type: 'refusal', refusal: TOO_SLOW }
    this.pubSub.send(this.peer, { type: 'part', relay: this.relay, part })
  }
}
