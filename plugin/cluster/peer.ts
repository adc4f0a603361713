import { randomUUID } from 'node:crypto'
import type { Channel, Served, SessionHost } from '../sessions/cluster.js'
import { type Letter, OPENING, RedisChannel } from './channel.js'
import { Cipher } from './cipher.js'
import type { RedisConnections } from './connections.js'
import { Outbox } from './outbox.js'
import type { MessageOf, PubSub } from './pubsub.js'

/** `epoch` is that of the instance with the client. */
interface Opening { epoch: string, session: string, data: unknown }
/** With the peer's epoch when it began, and whether the last heartbeat found another. */
interface OpenChannel { channel: RedisChannel, epoch: string, isStale?: boolean }

/** Another instance: the channels that are open to it, and the stream of lines that they share. */
export class Peer {
  readonly outbox: Outbox
  readonly #cipher: Cipher
  readonly #channels = new Map<string, OpenChannel>()
  /** The start of a line whose end is still to come, and the chunk that it last grew by. */
  #unfinished: { chunk: number, parts: Buffer[] } | undefined
  #epoch: string | null | undefined

  constructor (
    readonly id: string,
    private readonly redis: RedisConnections,
    private readonly pubSub: PubSub,
    private readonly accept: SessionHost['accept']
  ) {
    this.#cipher = new Cipher(redis, id)
    this.outbox = new Outbox((header, bytes) => {
      const encrypted = this.#cipher.encrypt(header.number, bytes)
      return pubSub.send({ type: 'chunk', ...header, encrypted }, id)
    })
  }

  get isIdle (): boolean {
    return this.outbox.isIdle && this.#channels.size === 0 && this.#unfinished === undefined
  }

  /** Gives nothing, with nothing run, if the session is no longer there. */
  connect<Value> (
    epoch: string, opening: Opening, setUp: (channel: Channel) => void
  ): Promise<Served<Value>> {
    const channel = this.#addChannel(randomUUID(), epoch, false)
    const served = channel.request<Served<Value>>('open', opening, OPENING)
    setUp(channel)
    return served
  }

  receive ({ number, continues, wantsAck, encrypted }: MessageOf<'chunk'>): void {
    const bytes = this.#cipher.decrypt(number, encrypted)
    // This passes the outbox by. Two instances with full windows would wait for each other.
    if (wantsAck === true) this.pubSub.send({ type: 'ack' }, this.id)

    const earlier = this.#unfinished?.chunk === continues ? this.#unfinished?.parts : undefined
    // There are none for a line whose start was lost.
    let parts = continues === undefined ? [] : earlier
    let start = 0
    for (let end; (end = bytes.indexOf('\n', start)) !== -1; start = end + 1) {
      if (parts) this.#deliver(Buffer.concat([...parts, bytes.subarray(start, end)]).toString())
      parts = []
    }
    parts?.push(bytes.subarray(start))
    this.#unfinished = parts && start < bytes.length ? { chunk: number, parts } : undefined
  }

  /**
   * Takes the epoch that a heartbeat has read, or `null` if the peer is gone. What began in another
   * may never be answered. It is given up one beat later, so that last messages can still arrive.
   */
  check (epoch: string | null): void {
    for (const open of this.#channels.values()) {
      if (open.isStale === true && open.epoch !== epoch) open.channel.abandon()
      open.isStale = open.epoch !== epoch
    }
    if (epoch === null && this.#epoch === null) {
      this.outbox.takeBack()
      this.#unfinished = undefined
    }
    if (epoch === null || epoch !== this.#epoch) this.outbox.acknowledge()
    this.#epoch = epoch
  }

  /** For when messages to or from this instance may have been lost, acknowledgements included. */
  abandonAll (): void {
    for (const { channel } of this.#channels.values()) channel.abandon()
    this.outbox.acknowledge()
  }

  #deliver (line: string): void {
    const [id, letter] = JSON.parse(line) as [string, Letter]
    if ('request' in letter && letter.request === OPENING) {
      const { epoch, session, data } = letter.data as Opening
      const channel = this.#addChannel(id, epoch, true)
      channel.on('open', () => this.accept(session, data, channel))
    }
    this.#channels.get(id)?.channel.receive(letter)
  }

  #addChannel (id: string, epoch: string, isHome: boolean): RedisChannel {
    const channel = new RedisChannel(id, isHome, this.outbox, this.redis.log)
    this.#epoch ??= epoch
    this.#channels.set(id, { channel, epoch })
    channel.onClose(() => this.#channels.delete(id))
    return channel
  }
}
