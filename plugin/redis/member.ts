import { setImmediate } from 'node:timers/promises'
import type { ResponseSink } from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type {
  ClusterMember, SessionAccess, SessionHost, SessionLocation, StoredSession
} from '../session/cluster.js'
import type { ServerEvent } from '../session/notifier.js'
import { type RedisConnections, unavailable } from './connections.js'
import { canResumeStreams, Heartbeat } from './heartbeat.js'
import { withPendingIds } from './pending-ids.js'
import { PubSub } from './pubsub.js'
import { Records } from './records.js'
import { Relays } from './relays.js'

/** One endpoint of one instance, as a member of a cluster on Redis. */
export class RedisMember implements ClusterMember {
  readonly #pubSub: PubSub
  readonly #relays: Relays
  readonly #heartbeat: Heartbeat
  /** Set by `host`, which an endpoint with no sessions never calls. */
  #sessions!: SessionHost
  #records!: Records
  /** Ended sessions whose records are still in Redis. A request could otherwise rebuild one. */
  readonly #pendingRemovals = new Set<string>()
  /**
   * Commands that must finish before a peer can be told that its request was not run. If `leave`
   * cut them short, the peer would fail a call that it could have served itself.
   */
  readonly #handOverSteps = new Set<Promise<unknown>>()
  #renewal: NodeJS.Timeout | undefined

  constructor (private readonly redis: RedisConnections, onEvent: (event: ServerEvent) => void) {
    this.#pubSub = new PubSub(redis, (error) => this.#heartbeat.disrupt(error))
    this.#relays = new Relays(redis, this.#pubSub, (id, sent, sink) => {
      return this.#serveRelayed(id, sent, sink)
    })
    this.#heartbeat = new Heartbeat(redis, {
      onDisruption: () => this.#relays.abandonAll(),
      onRecovery: (restarted) => this.#recover(restarted),
      watch: () => this.#relays.watch()
    })
    this.#pubSub.listen((from, message) => {
      if (message.type === 'event') onEvent(message.event)
      else this.#relays.receive(from, message)
    })
  }

  host (sessions: SessionHost): void {
    this.#sessions = sessions
    this.#records = new Records(this.redis, sessions)
    this.#renewal = setInterval(() => this.#renewBusyRecords(), sessions.idleTimeout / 3).unref()
  }

  start (): Promise<void> {
    return this.#heartbeat.start()
  }

  async locate (id: string, access: SessionAccess, hasRoom: boolean): Promise<SessionLocation> {
    const ourEpoch = this.#epochOrRefuse()
    const located = await this.#records.locate(id, access, hasRoom, this.#heartbeat.arePeersBack)
    // After a disruption during the look-up, the reply may no longer be true.
    if (located[0] === 'unsure' || this.#epochOrRefuse() !== ourEpoch) throw unavailable()
    if (located[0] === 'here' || located[0] === 'adopted') {
      return { at: 'here', storedState: located[1], isAdopted: located[0] === 'adopted' }
    }
    if (located[0] !== 'peer') return { at: located[0] }
    const [, peer, peerEpoch] = located
    const route = { session: id, peer, peerEpoch, ourEpoch }
    const canResume = canResumeStreams(peerEpoch)
    return {
      at: 'peer',
      canResume,
      relay: (caller) => {
        const sink = canResume ? caller.sink : withPendingIds(caller)
        return this.#relays.forward(route, caller.sent, sink)
      }
    }
  }

  async create (session: StoredSession): Promise<void> {
    this.#epochOrRefuse()
    await this.#records.save(session, true)
  }

  async update (session: StoredSession): Promise<void> {
    if (!await this.#records.save(session, false)) throw unavailable()
  }

  async remove (id: string): Promise<void> {
    this.#epochOrRefuse()
    if (!await this.#records.release(id, 'end')) throw unavailable()
  }

  removeSoon (id: string): void {
    this.#records.release(id, 'end').catch(() => this.#pendingRemovals.add(id))
  }

  publish (event: ServerEvent): void {
    this.#pubSub.send(this.redis.eventChannel, { type: 'event', event })
  }

  async leave (): Promise<void> {
    clearInterval(this.#renewal)
    this.#heartbeat.stop()
    try {
      if (this.#heartbeat.isUp) await this.#handOver()
    } catch {
      // The app must close even without Redis. Peers then find out from the lost subscription.
    }
    this.redis.disconnect()
  }

  async #handOver (): Promise<void> {
    const { commands, subscriber, leaseKey } = this.redis
    // From here on a PUBLISH to this instance reaches nobody. So peers know for certain that their
    // requests were not run, and take the sessions over.
    await subscriber.unsubscribe()
    do {
      await Promise.allSettled(this.#handOverSteps)
      await setImmediate()
    } while (this.#handOverSteps.size > 0)
    this.#relays.abandonAll()
    await this.#pubSub.flushed()
    await commands.del(leaseKey)
  }

  /** No request renews the record of a session that only has an open stream or a long call. */
  #renewBusyRecords (): void {
    if (!this.#heartbeat.isUp) return
    // A failure has been logged already, and a record outlasts several missed renewals.
    this.#records.saveAll(({ isBusy }) => isBusy, false).catch(() => {})
  }

  async #recover (restarted: boolean): Promise<void> {
    for (const id of this.#pendingRemovals) {
      await this.#records.release(id, 'end')
      this.#pendingRemovals.delete(id)
    }
    await this.#records?.saveAll(() => true, restarted)
  }

  #epochOrRefuse (): string {
    if (!this.#heartbeat.isUp) throw unavailable()
    return this.#heartbeat.epoch
  }

  async #serveRelayed (id: string, sent: SerializedRequest, sink: ResponseSink): Promise<boolean> {
    if (await this.#sessions.serveRelayed(id, sent, sink)) return true
    // A peer can learn that this instance adopted the session before Redis's reply has arrived
    // here. Replies come in order, so after a PING's reply that one has been handled too.
    const caughtUp = this.redis.commands.ping()
      .then(() => setImmediate(), () => { throw unavailable() })
    await this.#beforeLeaving(caughtUp)
    if (await this.#sessions.serveRelayed(id, sent, sink)) return true
    await this.#beforeLeaving(this.#records.release(id, 'hand-over'))
    return false
  }

  async #beforeLeaving (step: Promise<unknown>): Promise<void> {
    this.#handOverSteps.add(step)
    await step.finally(() => this.#handOverSteps.delete(step))
  }
}
