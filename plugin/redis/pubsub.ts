import { setImmediate } from 'node:timers/promises'
import type { ResponseFrame } from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type { ServerEvent } from '../session/notifier.js'
import type { RedisConnections } from './connections.js'

/** `relay` is a number that the instance with the client chose. */
export type ClusterMessage =
  | { type: 'request', relay: number, epoch: string, session: string, exchange: SerializedRequest }
  | { type: 'drop', relay: number }
  | { type: 'part', relay: number, part: ResponseFrame }
  /** The session is not there, and nothing was run. */
  | { type: 'moved', relay: number }
  | { type: 'event', event: ServerEvent }

interface Outbox {
  letters: string[]
  length: number
  isOpen: boolean
  delivered: Promise<boolean>
}

const FORMAT = 1
// By default, Redis drops a subscriber that is 32 MB behind, and every relay to that instance would fail.
const FULL_OUTBOX = 1024 * 1024
const MAX_MESSAGE = 16 * 1024 * 1024

/** Letters between instances, over pub/sub. Small ones that are sent close together share a message. */
export class PubSub {
  /** The newest of each channel. */
  readonly #outboxes = new Map<string, Outbox>()

  constructor (private readonly redis: RedisConnections, private readonly onFailure: (error: unknown) => void) {}

  listen (receive: (from: string, message: ClusterMessage) => void): void {
    this.redis.subscriber.on('message', (_channel: string, text: string) => {
      try {
        const { v, from, letters } = JSON.parse(text) as { v: number, from: string, letters: ClusterMessage[] }
        if (v !== FORMAT) throw new Error(`Unknown format ${v}`)
        if (from !== this.redis.id) for (const message of letters) receive(from, message)
      } catch (error) {
        this.redis.log.warn({ err: error }, 'MCP cluster ignored a message')
      }
    })
  }

  /** Resolves to false only if it is certain that nobody got the message. */
  send (channel: string, message: ClusterMessage): Promise<boolean> {
    const json = JSON.stringify(message)
    if (Buffer.byteLength(json) > MAX_MESSAGE) throw new Error(`A message of over ${MAX_MESSAGE / 2 ** 20} MiB cannot be relayed through Redis.`)
    const newest = this.#outboxes.get(channel)
    const outbox = newest?.isOpen && newest.length < FULL_OUTBOX ? newest : this.#openOutbox(channel, newest)
    outbox.letters.push(json)
    outbox.length += json.length
    return outbox.delivered
  }

  async flushed (): Promise<void> {
    await Promise.all([...this.#outboxes.values()].map(({ delivered }) => delivered))
  }

  /** Each waits for the one before, which keeps their order and gives the subscriber time to read. */
  #openOutbox (channel: string, previous: Outbox | undefined): Outbox {
    const publish = async (): Promise<boolean> => {
      await (previous?.delivered ?? setImmediate())
      previous = undefined
      outbox.isOpen = false
      return await this.redis.commands.publish(channel, `{"v":${FORMAT},"from":"${this.redis.id}","letters":[${outbox.letters.join(',')}]}`) > 0
    }
    const delivered = publish().catch((error: unknown) => {
      this.onFailure(error)
      return true
    }).finally(() => this.#outboxes.get(channel) === outbox && this.#outboxes.delete(channel))
    const outbox: Outbox = { letters: [], length: 0, isOpen: true, delivered }
    this.#outboxes.set(channel, outbox)
    return outbox
  }
}
