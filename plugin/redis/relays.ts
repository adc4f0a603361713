import { Refused } from '../endpoint/refuse.js'
import {
  END, endWithError, interrupted, type ResponseFrame, type ResponseSink
} from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type { RedisConnections } from './connections.js'
import type { ClusterMessage, PubSub } from './pubsub.js'

/** An exchange between this instance and a peer, in either direction. */
interface Relay {
  peer: string
  /** The peer's epoch when it began. */
  epoch: string
  isSuspect?: boolean
  receive (message: ClusterMessage): void
  /** Gives it up, and tells both ends. */
  abandon (): void
}

type Serve = (session: string, exchange: SerializedRequest, sink: ResponseSink) => Promise<boolean>

const LOST = interrupted('The instance that holds this session stopped, or can no longer be reached.')

/** Carries exchanges to a session's home, and their answers back. */
export class Relays {
  readonly #open = new Map<string, Relay>()
  #count = 0

  constructor (private readonly redis: RedisConnections, private readonly pubSub: PubSub, private readonly serve: Serve) {}

  /** Resolves to false if nothing was run, because the session is no longer there. */
  async forward (peer: string, epochs: { theirs: string, ours: string }, session: string, exchange: SerializedRequest, sink: ResponseSink): Promise<boolean> {
    const relay = ++this.#count
    const key = `out:${peer}:${relay}`
    const inbox = this.redis.inboxOf(peer)
    try {
      return await new Promise((resolve, reject) => {
        const abandon = (): void => {
          if (this.#open.delete(key)) this.pubSub.send(inbox, { type: 'drop', relay })
          reject(new Refused(LOST))
        }
        const receive = (message: ClusterMessage): void => {
          if (message.type !== 'part') resolve(false)
          else if (message.part.type === 'end') resolve(true)
          else if (message.part.type === 'refusal') reject(new Refused(message.part.refusal))
          else sink.put(message.part)
        }
        this.pubSub.send(inbox, { type: 'request', relay, epoch: epochs.ours, session, exchange }).then((delivered) => delivered || resolve(false))
        this.#open.set(key, { peer, epoch: epochs.theirs, receive, abandon })
        sink.onDrop(abandon)
      })
    } finally {
      this.#open.delete(key)
    }
  }

  receive (peer: string, message: Exclude<ClusterMessage, { type: 'event' }>): void {
    if (message.type === 'request') this.#accept(peer, message)
    else this.#open.get(`${message.type === 'drop' ? 'in' : 'out'}:${peer}:${message.relay}`)?.receive(message)
  }

  abandonAll (): void {
    for (const relay of this.#open.values()) relay.abandon()
  }

  /** A peer that is gone, or in another epoch, may never finish its relays. Its last letters get one more beat to arrive. */
  watch (): [string[], (epochs: Array<string | null>) => void] {
    const relays = [...this.#open]
    const peers = [...new Set(relays.map(([, { peer }]) => peer))]
    return [peers, (epochs) => {
      for (const [key, relay] of relays) {
        if (relay.isSuspect && this.#open.has(key)) relay.abandon()
        relay.isSuspect = epochs[peers.indexOf(relay.peer)] !== relay.epoch
      }
    }]
  }

  #accept (peer: string, { relay, epoch, session, exchange }: ClusterMessage & { type: 'request' }): void {
    const key = `in:${peer}:${relay}`
    const dropListeners: Array<() => void> = []
    let sent: Promise<unknown> | undefined
    const send = (message: ClusterMessage): void => {
      if (this.#open.has(key)) sent = this.pubSub.send(this.redis.inboxOf(peer), message)
    }
    const drop = (): void => {
      this.#open.delete(key)
      for (const listener of dropListeners) listener()
    }
    const sink: ResponseSink = {
      put: (part: ResponseFrame) => {
        try {
          send({ type: 'part', relay, part })
        } catch (error) {
          endWithError(sink, this.redis.log, error)
          drop()
        }
      },
      drained: async () => { await sent },
      onDrop: (listener) => this.#open.has(key) ? dropListeners.push(listener) : listener()
    }
    const abandon = (): void => {
      sink.put({ type: 'refusal', refusal: LOST })
      drop()
    }
    this.#open.set(key, { peer, epoch, receive: drop, abandon })
    const served = this.serve(session, exchange, sink).then((isHere) => isHere || send({ type: 'moved', relay }))
    served
      .then(() => sink.put(END), (error: unknown) => endWithError(sink, this.redis.log, error))
      .finally(drop)
  }
}
