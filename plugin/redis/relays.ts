import { Refused } from '../endpoint/refuse.js'
import {
  END, endWithError, interrupted, type ResponseFrame, type ResponseSink
} from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type { RedisConnections } from './connections.js'
import type { PeerWatch } from './heartbeat.js'
import type { ClusterMessage, PubSub } from './pubsub.js'

/** One HTTP request that this instance relays to a peer, or serves for one. */
interface Relay {
  peer: string
  /** The peer's epoch when the relay began. */
  epoch: string
  /** Whether the last heartbeat found the peer gone, or in another epoch. */
  isSuspect?: boolean
  receive (message: ClusterMessage): void
  /** Gives the relay up, and tells both the peer and whoever waits on this instance. */
  abandon (): void
}

/** Where a request goes, and the epochs of both instances when its session was looked up. */
interface Route {
  session: string
  peer: string
  peerEpoch: string
  ourEpoch: string
}

type RelayedRequest = Extract<ClusterMessage, { type: 'request' }>
type Serve = (session: string, sent: SerializedRequest, sink: ResponseSink) => Promise<boolean>

const HOME_LOST =
  interrupted('The instance that holds this session stopped, or can no longer be reached.')

/** Carries requests to a session's home, and their responses back. */
export class Relays {
  /** By direction, peer and number, since each instance numbers its own requests. */
  readonly #open = new Map<string, Relay>()
  #count = 0

  constructor (
    private readonly redis: RedisConnections,
    private readonly pubSub: PubSub,
    private readonly serve: Serve
  ) {}

  /** Resolves to false if nothing was run, because the session is no longer there. */
  async forward (route: Route, sent: SerializedRequest, sink: ResponseSink): Promise<boolean> {
    const { session, peer, peerEpoch, ourEpoch } = route
    const relay = ++this.#count
    const key = `out:${peer}:${relay}`
    const inbox = this.redis.inboxOf(peer)
    try {
      return await new Promise((resolve, reject) => {
        const abandon = (): void => {
          if (this.#open.delete(key)) this.pubSub.send(inbox, { type: 'drop', relay })
          reject(new Refused(HOME_LOST))
        }
        const receive = (message: ClusterMessage): void => {
          if (message.type !== 'part') return resolve(false)
          const frame = message.part
          if (frame.type === 'end') resolve(true)
          else if (frame.type === 'refusal') reject(new Refused(frame.refusal))
          else sink.put(frame)
        }
        const request: RelayedRequest =
          { type: 'request', relay, epoch: ourEpoch, session, exchange: sent }
        this.pubSub.send(inbox, request).then((isDelivered) => {
          if (!isDelivered) resolve(false)
        })
        this.#open.set(key, { peer, epoch: peerEpoch, receive, abandon })
        sink.onDrop(abandon)
      })
    } finally {
      this.#open.delete(key)
    }
  }

  receive (peer: string, message: Exclude<ClusterMessage, { type: 'event' }>): void {
    if (message.type === 'request') return this.#accept(peer, message)
    const direction = message.type === 'drop' ? 'in' : 'out'
    this.#open.get(`${direction}:${peer}:${message.relay}`)?.receive(message)
  }

  abandonAll (): void {
    for (const relay of this.#open.values()) relay.abandon()
  }

  /**
   * A peer that is gone, or in another epoch, may never finish its relays. They are given up one
   * beat later, so that its last messages can still arrive.
   */
  watch (): PeerWatch {
    const relays = [...this.#open]
    const peers = [...new Set(relays.map(([, { peer }]) => peer))]
    const check: PeerWatch['check'] = (epochs) => {
      for (const [key, relay] of relays) {
        if (relay.isSuspect && this.#open.has(key)) relay.abandon()
        relay.isSuspect = epochs[peers.indexOf(relay.peer)] !== relay.epoch
      }
    }
    return { peers, check }
  }

  /** Serves a peer's request, with a sink that sends each frame back to that peer. */
  #accept (peer: string, { relay, epoch, session, exchange: sent }: RelayedRequest): void {
    const key = `in:${peer}:${relay}`
    const dropListeners: Array<() => void> = []
    let lastSend: Promise<unknown> | undefined
    const send = (message: ClusterMessage): void => {
      if (this.#open.has(key)) lastSend = this.pubSub.send(this.redis.inboxOf(peer), message)
    }
    const drop = (): void => {
      this.#open.delete(key)
      for (const listener of dropListeners) listener()
    }
    const sink: ResponseSink = {
      put: (frame: ResponseFrame) => {
        try {
          send({ type: 'part', relay, part: frame })
        } catch (error) {
          // The frame is too large for Redis. That fails this relay and no other.
          endWithError(sink, this.redis.log, error)
          drop()
        }
      },
      drained: async () => { await lastSend },
      onDrop: (listener) => this.#open.has(key) ? dropListeners.push(listener) : listener()
    }
    const abandon = (): void => {
      sink.put({ type: 'refusal', refusal: HOME_LOST })
      drop()
    }
    this.#open.set(key, { peer, epoch, receive: drop, abandon })
    this.serve(session, sent, sink)
      .then((isHere) => {
        if (!isHere) send({ type: 'moved', relay })
      })
      .then(() => sink.put(END), (error: unknown) => endWithError(sink, this.redis.log, error))
      .finally(drop)
  }
}
