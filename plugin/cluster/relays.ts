import { Refused } from '../endpoint/refuse.js'
import { END, endWithError, interrupted, type ResponseSink } from '../http/sink.js'
import type { SerializedRequest } from '../sessions/caller.js'
import type { Line, RelayedCaller } from '../sessions/cluster.js'
import { Backlog } from '../limits/unsent.js'
import type { RedisConnections } from './connections.js'
import type { PeerWatch } from './heartbeat.js'
import { RedisLine } from './line.js'
import type { MessageOf, Peer } from './messages.js'
import type { PubSub } from './pubsub.js'
import { RelaySink } from './relay-sink.js'

type RelayMessage = MessageOf<'part' | 'moved' | 'drain' | 'drop' | 'drained' | 'note'>

/** One HTTP request that this instance relays to a peer, or serves for one. */
interface Relay {
  /** With its epoch when the relay began. */
  peer: Peer
  /** Whether the last heartbeat found the peer gone, or in another epoch. */
  isSuspect?: boolean
  receive (message: RelayMessage): void
  /** Gives the relay up, and tells both the peer and whoever waits on this instance. */
  abandon (): void
}

/** Where a request goes, and the epochs of both instances when its session was looked up. */
interface Route {
  session: string
  peer: Peer
  ourEpoch: string
}

type RelayedRequest = MessageOf<'request'>
type Serve = (session: string, caller: RelayedCaller) => Promise<boolean>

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
  ) {
    const route = (direction: 'in' | 'out') => (from: string, message: RelayMessage): void => {
      this.#open.get(`${direction}:${from}:${message.relay}`)?.receive(message)
    }
    pubSub.on('request', (from, request) => this.#accept(from, request))
    for (const type of ['part', 'moved', 'drain'] as const) pubSub.on(type, route('out'))
    for (const type of ['drop', 'drained'] as const) pubSub.on(type, route('in'))
    pubSub.on('note', (from, message) => {
      this.#open.get(lineKey(from, message.relay, message.toHome))?.receive(message)
    })
  }

  /** Resolves to false if nothing was run, because the session is no longer there. */
  async forward (
    route: Route, sent: SerializedRequest, sink: ResponseSink, onLine?: (line: Line) => void
  ): Promise<boolean> {
    const { session, peer, ourEpoch } = route
    const { pubSub } = this
    const relay = ++this.#count
    const key = `out:${peer.id}:${relay}`
    const line = onLine && this.#openLine(peer, relay, false)
    if (line !== undefined) onLine?.(line)
    try {
      return await new Promise((resolve, reject) => {
        const abandon = (): void => {
          if (this.#open.delete(key)) pubSub.send(peer, { type: 'drop', relay })
          reject(new Refused(HOME_LOST))
        }
        const backlog = new Backlog(() => {
          pubSub.takeBack(peer, backlog)
          line?.abandon()
          abandon()
        })
        const receive = (message: RelayMessage): void => {
          if (message.type === 'drain') {
            sink.drained().then(() => pubSub.send(peer, { type: 'drained', relay }))
            return
          }
          if (message.type !== 'part') return resolve(false)
          const frame = message.part
          if (frame.type === 'end') resolve(true)
          else if (frame.type === 'refusal') reject(new Refused(frame.refusal))
          else sink.put(frame)
        }
        const request: RelayedRequest =
          { type: 'request', relay, epoch: ourEpoch, session, exchange: sent }
        if (line !== undefined) request.hasLine = true
        pubSub.send(peer, request, backlog).then((isDelivered) => {
          if (isDelivered) return
          line?.close()
          resolve(false)
        })
        this.#open.set(key, { peer, receive, abandon })
        sink.onDrop(abandon)
      })
    } finally {
      this.#open.delete(key)
    }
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
    const check: PeerWatch['check'] = (epochOf) => {
      for (const [key, relay] of relays) {
        if (relay.isSuspect && this.#open.has(key)) relay.abandon()
        relay.isSuspect = epochOf(relay.peer.id) !== relay.peer.epoch
      }
    }
    return { peers: relays.map(([, { peer }]) => peer.id), check }
  }

  #openLine (peer: Peer, relay: number, isAtHome: boolean): RedisLine {
    const key = lineKey(peer.id, relay, isAtHome)
    const line = new RedisLine(peer, (note) => {
      return this.pubSub.send(peer, { type: 'note', relay, toHome: !isAtHome, note })
    })
    this.#open.set(key, line)
    line.onClose(() => this.#open.delete(key))
    return line
  }

  /** Serves a peer's request, with a sink that sends each frame back to that peer. */
  #accept (from: string, request: RelayedRequest): void {
    const { relay, epoch, session, exchange: sent, hasLine } = request
    const key = `in:${from}:${relay}`
    const peer = { id: from, epoch }
    const { log } = this.redis
    const sink = new RelaySink(this.pubSub, peer, relay, log)
    const receive = ({ type }: RelayMessage): void => {
      if (type === 'drained') sink.readerCaughtUp()
      else sink.discard()
    }
    const abandon = (): void => {
      sink.put({ type: 'refusal', refusal: HOME_LOST })
      sink.close()
    }
    this.#open.set(key, { peer, receive, abandon })
    sink.onDrop(() => this.#open.delete(key))
    const line = hasLine ? this.#openLine(peer, relay, true) : undefined
    line?.retain()
    this.serve(session, { sent, sink, line })
      .then((isHere) => {
        if (!isHere) sink.send({ type: 'moved', relay })
      })
      .then(() => sink.put(END), (error: unknown) => endWithError(sink, log, error))
      .finally(() => {
        sink.close()
        line?.release()
      })
  }
}

function lineKey (peer: string, relay: number, isAtHome: boolean): string {
  return `${isAtHome ? 'in' : 'out'}-line:${peer}:${relay}`
}
