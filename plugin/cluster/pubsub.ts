import { type Backlog, holdRoom } from '../limits/unsent.js'
import type { RedisConnections } from './connections.js'
import type { PeerWatch } from './heartbeat.js'
import { Inbox } from './inbox.js'
import {
  type PlainPayload, type Chunk, type ClusterMessage, FORMAT, type MessageOf, type Peer
} from './messages.js'
import { Outbox } from './outbox.js'

interface Header { v: number, from: string }
type EncryptedChunk = Header & Omit<Chunk, 'text'> & { encrypted: string }
type Handler<Message> = (from: string, message: Message) => void

interface PeerOutbox {
  outbox: Outbox
  /** As the last heartbeat read it, with `null` for a peer that was gone. */
  epoch: string | null
}

/** Carries messages of any kind and size between instances, in order for each channel. */
export class PubSub {
  readonly #handlers = new Map<string, Handler<ClusterMessage>>()
  readonly #toPeers = new Map<string, PeerOutbox>()
  readonly #inbox: Inbox
  #lastBroadcast: Promise<unknown> | undefined

  constructor (
    private readonly redis: RedisConnections, private readonly onFailure: (error: unknown) => void
  ) {
    this.#inbox = new Inbox(10 * redis.timeout)
    this.on('ack', (from, { chunk }) => this.#toPeers.get(from)?.outbox.acknowledge(chunk))
  }

  /** A type has one handler. A message with none may be of a later release, and is skipped. */
  on<Type extends ClusterMessage['type']> (type: Type, handler: Handler<MessageOf<Type>>): void {
    this.#handlers.set(type, handler as Handler<ClusterMessage>)
  }

  /** Takes the text of one PUBLISH. */
  receive (text: string): void {
    try {
      const payload = JSON.parse(text) as PlainPayload | EncryptedChunk
      const { v: format, from } = payload
      if (format !== FORMAT) throw new Error(`Unknown format ${format}`)
      // Redis also sends an instance its own broadcasts, which it has dealt with already.
      if (from === this.redis.id) return
      const messages = 'letters' in payload ? payload.letters : this.#open(payload)
      for (const message of messages) this.#handlers.get(message.type)?.(from, message)
    } catch (error) {
      this.redis.log.warn({ err: error }, 'MCP cluster ignored a message')
    }
  }

  /**
   * Resolves to false only if it is certain that the peer did not get the message. While the
   * message waits for a slow peer, it counts towards `backlog`.
   */
  send ({ id, epoch }: Peer, message: ClusterMessage, backlog?: Backlog): Promise<boolean> {
    let outbox = this.#toPeers.get(id)?.outbox
    if (outbox === undefined) {
      outbox = new Outbox((chunk) => this.#publishChunk(id, chunk))
      this.#toPeers.set(id, { outbox, epoch })
    }
    return outbox.add(JSON.stringify(message), backlog)
  }

  /** A broadcast is neither paced nor encrypted, so it is for small messages with no secrets. */
  broadcast (message: ClusterMessage): Promise<boolean> {
    return (this.#lastBroadcast = this.#publishPlain(this.redis.peerChannel, message))
  }

  /** Drops the messages of `backlog` that have not gone out yet. */
  takeBack (peer: Peer, backlog: Backlog): void {
    this.#toPeers.get(peer.id)?.outbox.takeBack(backlog)
  }

  /** For when acknowledgements on their way here may have been lost. */
  reopenWindows (): void {
    for (const { outbox } of this.#toPeers.values()) outbox.acknowledge()
  }

  async flushed (): Promise<void> {
    const toPeers = [...this.#toPeers.values()].map(({ outbox }) => outbox.flushed())
    await Promise.all([...toPeers, this.#lastBroadcast])
  }

  close (): void {
    for (const { outbox } of this.#toPeers.values()) outbox.discard()
  }

  /** Keeps an outbox from waiting for an acknowledgement that will never come. */
  watch (): PeerWatch {
    for (const [id, { outbox }] of this.#toPeers) {
      if (outbox.isIdle) this.#toPeers.delete(id)
    }
    const watched = [...this.#toPeers]
    const check: PeerWatch['check'] = (epochOf) => {
      for (const [id, peer] of watched) {
        const epoch = epochOf(id)
        if (epoch !== peer.epoch) peer.outbox.acknowledge()
        else if (epoch === null) peer.outbox.discard()
        peer.epoch = epoch
      }
    }
    return { peers: watched.map(([id]) => id), check }
  }

  #open ({ from, encrypted, ...header }: EncryptedChunk): ClusterMessage[] {
    const text = this.redis.keyPair.decrypt(from, encrypted)
    // An `ack` passes the outbox by. Two instances with full windows would wait for each other.
    if (header.wantsAck === true) {
      this.#publishPlain(this.redis.inboxOf(from), { type: 'ack', chunk: header.number })
    }
    const lines = this.#inbox.add(from, { ...header, text })
    return lines.map((json) => JSON.parse(json) as ClusterMessage)
  }

  #publishPlain (channel: string, message: ClusterMessage): Promise<boolean> {
    const payload: PlainPayload = { v: FORMAT, from: this.redis.id, letters: [message] }
    return this.#publish(channel, JSON.stringify(payload))
  }

  async #publishChunk (peer: string, { text, ...header }: Chunk): Promise<boolean> {
    const { redis } = this
    let encrypted: string
    try {
      encrypted = redis.keyPair.encrypt(peer, text)
    } catch {
      // An id that is no key belongs to no instance.
      return false
    }
    const payload: EncryptedChunk = { v: FORMAT, from: redis.id, ...header, encrypted }
    return this.#publish(redis.inboxOf(peer), JSON.stringify(payload))
  }

  async #publish (channel: string, payload: string): Promise<boolean> {
    const release = holdRoom(payload.length)
    try {
      return await this.redis.command((commands) => commands.publish(channel, payload)) > 0
    } catch (error) {
      this.onFailure(error)
      // Redis may have run the command although its reply never came.
      return true
    } finally {
      release()
    }
  }
}
