import { setImmediate } from 'node:timers/promises'
import type { ResponseFrame } from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type { ServerEvent } from '../session/notifier.js'
import type { RedisConnections } from './connections.js'

/**
 * What instances tell each other. The instance with the client chooses the number in `relay`. Every
 * key here is read by other releases, so none can be renamed. docs/cluster.md gives the format.
 */
export type ClusterMessage =
  | { type: 'request', relay: number, epoch: string, session: string, exchange: SerializedRequest }
  /** The client has left, so the home can stop sending. */
  | { type: 'drop', relay: number }
  | { type: 'part', relay: number, part: ResponseFrame }
  /** The session is not there, and nothing was run. */
  | { type: 'moved', relay: number }
  | { type: 'event', event: ServerEvent }

/** The JSON of one PUBLISH. */
interface Payload {
  v: number
  from: string
  letters: ClusterMessage[]
}

/** Messages for one channel that go out in one PUBLISH. */
interface Batch {
  messages: string[]
  size: number
  isOpen: boolean
  delivered: Promise<boolean>
}

const FORMAT = 1
// By default Redis drops a subscriber that is 32 MB behind, which would fail every relay to that
// instance. These two limits keep each PUBLISH well below that.
const FULL_BATCH = 2 ** 20
const MAX_MESSAGE_MIB = 16

/** Carries messages between instances. Small ones that are sent close together are batched. */
export class PubSub {
  /** The newest batch of each channel. */
  readonly #batches = new Map<string, Batch>()

  constructor (
    private readonly redis: RedisConnections, private readonly onFailure: (error: unknown) => void
  ) {}

  listen (receive: (from: string, message: ClusterMessage) => void): void {
    this.redis.subscriber.on('message', (_channel: string, text: string) => {
      try {
        const { v: format, from, letters: messages } = JSON.parse(text) as Payload
        if (format !== FORMAT) throw new Error(`Unknown format ${format}`)
        // Redis also sends an instance its own events, which it has delivered already.
        if (from === this.redis.id) return
        for (const message of messages) receive(from, message)
      } catch (error) {
        this.redis.log.warn({ err: error }, 'MCP cluster ignored a message')
      }
    })
  }

  /** Resolves to false only if it is certain that nobody got the message. */
  send (channel: string, message: ClusterMessage): Promise<boolean> {
    const json = JSON.stringify(message)
    if (Buffer.byteLength(json) > MAX_MESSAGE_MIB * 2 ** 20) {
      throw new Error(`A message of over ${MAX_MESSAGE_MIB} MiB cannot be relayed through Redis.`)
    }
    const newest = this.#batches.get(channel)
    const hasRoom = newest?.isOpen && newest.size < FULL_BATCH
    const batch = hasRoom ? newest : this.#openBatch(channel, newest)
    batch.messages.push(json)
    batch.size += json.length
    return batch.delivered
  }

  async flushed (): Promise<void> {
    await Promise.all([...this.#batches.values()].map(({ delivered }) => delivered))
  }

  /** A batch waits for the one before, which keeps the order and lets the subscriber catch up. */
  #openBatch (channel: string, previous: Batch | undefined): Batch {
    const publish = async (): Promise<boolean> => {
      await (previous?.delivered ?? setImmediate())
      // Otherwise each batch of a busy channel would keep all the earlier ones in memory.
      previous = undefined
      batch.isOpen = false
      const messages = batch.messages.join(',')
      const payload = `{"v":${FORMAT},"from":"${this.redis.id}","letters":[${messages}]}`
      return await this.redis.commands.publish(channel, payload) > 0
    }
    const delivered = publish().catch((error: unknown) => {
      this.onFailure(error)
      // Redis may have run the command although its reply never came.
      return true
    }).finally(() => {
      if (this.#batches.get(channel) === batch) this.#batches.delete(channel)
    })
    const batch: Batch = { messages: [], size: 0, isOpen: true, delivered }
    this.#batches.set(channel, batch)
    return batch
  }
}
