import type { Refusal } from '../../types/classify.js'
import { asRefused, interrupted } from '../call/errors.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { Backlog, whenRoomFor } from '../limits/unsent.js'
import type { Channel, Served, SessionHost } from '../sessions/cluster.js'
import type { RedisConnections } from './connections.js'
import type { PeerWatch } from './heartbeat.js'
import type { Letter, MessageOf, Peer } from './messages.js'
import type { PubSub } from './pubsub.js'

const HOME_LOST = 'The instance that holds this session stopped, or can no longer be reached.'
const RECEIVER_LOST = 'The instance that ran this call stopped, or cannot be reached.'

/** The instance with the client opens a channel with this request, and its reply closes it. */
const OPENING = 0
const CLOSED = interrupted('The relayed request has ended.')

/** Opens and accepts the channels of one member. Each carries one relayed request. */
export class Channels {
  /** By peer, end and number, since each instance numbers the channels that it opens. */
  readonly #open = new Map<string, RedisChannel>()
  #count = 0

  constructor (
    private readonly redis: RedisConnections,
    private readonly pubSub: PubSub,
    accept: SessionHost['accept']
  ) {
    pubSub.on('letter', (from, { channel, toHome, letter }) => {
      this.#open.get(keyOf(from, toHome, channel))?.receive(letter)
    })
    pubSub.on('open', (from, { channel: number, epoch, session, data }) => {
      const channel = this.#add({ id: from, epoch }, true, number)
      channel.reply(OPENING, () => accept(session, data, channel))
    })
  }

  /** Gives nothing, with nothing run, if the session is no longer there. */
  async connect<Value> (
    peer: Peer, opening: Pick<MessageOf<'open'>, 'epoch' | 'session' | 'data'>,
    setUp: (channel: Channel) => void
  ): Promise<Served<Value>> {
    const number = ++this.#count
    const message = { type: 'open', channel: number, ...opening } as const
    const channel = this.#add(peer, false, number)
    const served = channel.awaitReply<Served<Value>>(OPENING)
    this.pubSub.send(peer, message, channel.backlog).then((isDelivered) => {
      if (!isDelivered) channel.receive({ reply: OPENING })
    })
    setUp(channel)
    return served
  }

  abandonAll (): void {
    for (const channel of this.#open.values()) channel.abandon()
  }

  /**
   * A peer that is gone, or in another epoch, may never answer. Its channels are given up one beat
   * later, so that its last messages can still arrive.
   */
  watch (): PeerWatch {
    const channels = [...this.#open.values()]
    const check: PeerWatch['check'] = (epochOf) => {
      for (const channel of channels) {
        if (channel.isSuspect) channel.abandon()
        channel.isSuspect = epochOf(channel.peer.id) !== channel.peer.epoch
      }
    }
    return { peers: channels.map(({ peer }) => peer.id), check }
  }

  #add (peer: Peer, isHome: boolean, number: number): RedisChannel {
    const key = keyOf(peer.id, isHome, number)
    const channel = new RedisChannel(peer, isHome, number, this.pubSub, this.redis)
    this.#open.set(key, channel)
    channel.onClose(() => this.#open.delete(key))
    return channel
  }
}

function keyOf (peer: string, isHome: boolean, number: number): string {
  return `${peer} ${isHome} ${number}`
}

interface Waiter { resolve (value: never): void, reject (error: Error): void }

class RedisChannel implements Channel {
  readonly backlog = new Backlog(() => this.#cutOff())
  /** Whether the last heartbeat found the peer gone, or in another epoch. */
  isSuspect = false
  readonly #handlers = new Map<string, (data: never) => unknown>()
  /** Letters that have come before their handler. */
  readonly #early: Letter[] = []
  readonly #waiters = new Map<number, Waiter>()
  readonly #closeListeners: Array<(reason: Refused) => void> = []
  #requestCount = 0
  #closeReason: Refused | undefined

  constructor (
    readonly peer: Peer,
    private readonly isHome: boolean,
    private readonly number: number,
    private readonly pubSub: PubSub,
    private readonly redis: RedisConnections
  ) {}

  send (type: string, data?: unknown): Promise<unknown> {
    return this.#transmit({ type, data })
  }

  async request<Value> (type: string, data?: unknown): Promise<Value> {
    if (this.#closeReason !== undefined) throw this.#closeReason
    const request = ++this.#requestCount
    this.#transmit({ type, data, request })
    return this.awaitReply(request)
  }

  on (type: string, handler: (data: never) => unknown): void {
    this.#handlers.set(type, handler)
    for (const letter of this.#early.splice(0)) this.receive(letter)
  }

  onClose (listener: (reason: Refused) => void): void {
    if (this.#closeReason === undefined) this.#closeListeners.push(listener)
    else listener(this.#closeReason)
  }

  awaitReply<Value> (request: number): Promise<Value> {
    return new Promise((resolve, reject) => this.#waiters.set(request, { resolve, reject }))
  }

  async reply (reply: number, work: () => unknown): Promise<void> {
    const finish = (letter: Letter): void => {
      this.#transmit(letter)
      if (reply === OPENING) this.#close(CLOSED)
    }
    const fail = (error: unknown): void => {
      finish({ reply, refusal: asRefused(error, this.redis.log).refusal })
    }
    try {
      const data = await work()
      whenRoomFor(data, () => {
        try {
          finish({ reply, data })
        } catch (error) {
          fail(error)
        }
      }, ({ message }) => finish({ reply, refusal: refusal('internal-error', message) }))
    } catch (error) {
      fail(error)
    }
  }

  receive (letter: Letter): void {
    if ('reply' in letter) return this.#takeReply(letter.reply, letter.data, letter.refusal)
    const handler = this.#handlers.get(letter.type)
    if (handler === undefined) this.#early.push(letter)
    else if (letter.request === undefined) handler(letter.data as never)
    else this.reply(letter.request, () => handler(letter.data as never))
  }

  /** Closes both ends. */
  abandon (cause = this.isHome ? HOME_LOST : RECEIVER_LOST): void {
    this.#transmit({ reply: OPENING, refusal: interrupted(cause).refusal })
    this.#close(interrupted(this.isHome ? RECEIVER_LOST : HOME_LOST))
  }

  #takeReply (request: number, data: unknown, refused: Refusal | undefined): void {
    const waiter = this.#waiters.get(request)
    const error = refused && new Refused(refused)
    this.#waiters.delete(request)
    if (error === undefined) waiter?.resolve(data as never)
    else waiter?.reject(error)
    if (request !== OPENING) return
    this.pubSub.takeBack(this.peer, this.backlog)
    this.#close(error ?? CLOSED)
  }

  /** Throws at once for what JSON cannot hold. */
  #transmit (letter: Letter): Promise<unknown> {
    if (this.#closeReason !== undefined) return Promise.resolve()
    const message = { type: 'letter', channel: this.number, toHome: !this.isHome, letter } as const
    return this.pubSub.send(this.peer, message, this.backlog)
  }

  #cutOff (): void {
    const mebibytes = Math.floor(this.backlog.size / 2 ** 20)
    this.redis.log.warn('Cut off a relayed MCP response whose instance is %d MiB behind', mebibytes)
    this.pubSub.takeBack(this.peer, this.backlog)
    this.abandon('The instance with this connection is too far behind.')
  }

  #close (reason: Refused): void {
    if (this.#closeReason !== undefined) return
    this.#closeReason = reason
    for (const { reject } of this.#waiters.values()) reject(reason)
    for (const listener of this.#closeListeners.splice(0)) listener(reason)
  }
}
