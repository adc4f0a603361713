import { setImmediate } from 'node:timers/promises'
import type { Identity, OwnerFilter } from '../call/caller.js'
import type { ServerEvent } from '../protocol/events.js'
import type {
  Channel, ClusterListener, ClusterMember, Served, SessionHost, SessionLocation, StoredSession
} from '../sessions/cluster.js'
import type { StoreListener, TaskCluster, TaskStore } from '../tasks/store.js'
import { Channels } from './channels.js'
import { type RedisConnections, unavailable } from './connections.js'
import { withDeadline } from './deadline.js'
import { DISCONNECTED } from './fault-log.js'
import { Heartbeat } from './heartbeat.js'
import { Limiter } from './limiter.js'
import { LostRecords } from './lost-records.js'
import { PubSub } from './pubsub.js'
import { Records } from './records.js'
import { RedisTaskStore } from './task-store.js'

/**
 * When an instance goes, all of its GET streams come back at once, and each builds a server. With
 * so few in a turn of the event loop, calls and heartbeats still get theirs.
 */
const STREAM_LOOKUPS_AT_ONCE = 8

/** One endpoint of one instance, as a member of a cluster on Redis. */
export class RedisMember implements ClusterMember, TaskCluster {
  readonly #pubSub: PubSub
  readonly #channels: Channels
  readonly #heartbeat: Heartbeat
  readonly #streamLookups = new Limiter(STREAM_LOOKUPS_AT_ONCE)
  /** Set by `host`, which an endpoint with no sessions never calls. */
  #sessions!: SessionHost
  #records!: Records
  #lostRecords!: LostRecords
  /** Ended sessions whose records are still in Redis. A request could otherwise rebuild one. */
  readonly #pendingRemovals = new Set<string>()
  /**
   * Commands that must finish before a peer can be told that its request was not run. If `leave`
   * cut them short, the peer would fail a call that it could have served itself.
   */
  readonly #handOverSteps = new Set<Promise<unknown>>()
  #renewal: NodeJS.Timeout | undefined
  #tasks: RedisTaskStore | undefined

  constructor (private readonly redis: RedisConnections, listener: ClusterListener) {
    this.#pubSub = new PubSub(redis, (error) => this.#heartbeat.disrupt(error))
    this.#channels = new Channels(redis, this.#pubSub, (...request) => this.#accept(...request))
    this.#heartbeat = new Heartbeat(redis, {
      onDisruption: () => {
        this.#channels.abandonAll()
        this.#pubSub.reopenWindows()
      },
      onRecovery: (mayHaveLostData) => this.#recover(mayHaveLostData),
      watch: () => [this.#channels.watch(), this.#pubSub.watch()]
    })
    this.#pubSub.on('event', (_from, message) => {
      if (redis.isOurs(message)) listener.onEvent(message.event)
    })
    this.#pubSub.on('end-sessions', (_from, message) => {
      if (redis.isOurs(message)) listener.onEndSessions(message.whose)
    })
    // Peers wait for every instance to answer, even one with no sessions. `host` replaces this.
    this.#pubSub.on('search', (id, { search, epoch }) => {
      this.#pubSub.send({ id, epoch }, { type: 'searched', search, isRestored: false })
    })
    redis.join((text) => this.#pubSub.receive(text), () => this.#heartbeat.disrupt(DISCONNECTED))
  }

  get isUp (): boolean {
    return this.#heartbeat.isUp
  }

  host (sessions: SessionHost): void {
    this.#sessions = sessions
    this.#records = new Records(this.redis, sessions, this.#heartbeat)
    this.#lostRecords = new LostRecords(this.redis, this.#pubSub, this.#records, this.#heartbeat)
    this.#renewal = setInterval(() => this.#renewBusyRecords(), sessions.idleTimeout / 3).unref()
  }

  openTaskStore (listener: StoreListener): TaskStore {
    this.#pubSub.on('task', (_from, { task }) => listener.onChange(task))
    return (this.#tasks = new RedisTaskStore(this.redis, this.#heartbeat, listener))
  }

  start (): Promise<void> {
    return this.#heartbeat.start()
  }

  paced<Result> (lookUp: () => Promise<Result>): Promise<Result> {
    return this.#streamLookups.run(lookUp)
  }

  async locate (id: string, access: Identity, hasRoom: boolean): Promise<SessionLocation> {
    const ourEpoch = this.#epochOrRefuse()
    let located = await this.#records.locate(id, access, hasRoom, this.#heartbeat.arePeersBack)
    if (located[0] === 'missing' && await this.#lostRecords.restore(id)) {
      // The session is alive, so a record that is evicted again at once must not mean 404.
      located = await this.#records.locate(id, access, hasRoom, false)
    }
    // After a disruption during the look-up, the reply may no longer be true.
    if (located[0] === 'unsure' || this.#epochOrRefuse() !== ourEpoch) throw unavailable()
    if (located[0] === 'here' || located[0] === 'adopted') {
      return { at: 'here', storedState: located[1], isAdopted: located[0] === 'adopted' }
    }
    if (located[0] !== 'peer') return { at: located[0] === 'homeless' ? 'homeless' : 'nowhere' }
    const peer = { id: located[1], epoch: located[2] }
    return {
      at: 'peer',
      connect: (data, setUp) =>
        this.#channels.connect(peer, { epoch: ourEpoch, session: id, data }, setUp)
    }
  }

  async create (session: StoredSession): Promise<boolean> {
    this.#epochOrRefuse()
    return this.#records.create(session)
  }

  async update (session: StoredSession): Promise<void> {
    if (!await this.#records.update(session)) throw unavailable()
  }

  async remove (id: string): Promise<void> {
    this.#epochOrRefuse()
    if (!await this.#records.release(id, 'end')) throw unavailable()
  }

  removeSoon (id: string): void {
    this.#records.release(id, 'end').catch(() => this.#pendingRemovals.add(id))
  }

  publish (event: ServerEvent): void {
    this.#pubSub.broadcast({ type: 'event', event, server: this.redis.fixedServer })
  }

  async endSessions (whose: OwnerFilter): Promise<void> {
    this.#epochOrRefuse()
    await this.#pubSub.broadcast({ type: 'end-sessions', whose, server: this.redis.fixedServer })
    // A broadcast that fails does not reject. It counts as the start of an outage.
    this.#epochOrRefuse()
    await this.#records?.removeAllOf(whose)
  }

  async leave (): Promise<void> {
    clearInterval(this.#renewal)
    this.#heartbeat.stop()
    try {
      // Other endpoints may go on using the connection, so the subscriptions end in any case.
      await (this.isUp ? this.#handOver() : this.redis.unsubscribe())
    } catch {
      // The app must close even without Redis. Peers then find out from the lost subscription.
    }
    this.#pubSub.close()
    this.redis.leave()
  }

  async #handOver (): Promise<void> {
    const { leaseKey, timeout } = this.redis
    // Large results need acknowledgements, which arrive only while this instance is subscribed.
    await Promise.allSettled([withDeadline(this.#pubSub.flushed(), 2 * timeout)])
    // From here on a PUBLISH to this instance reaches nobody. So peers know for certain that their
    // requests were not run, and take the sessions over.
    await this.redis.unsubscribe()
    this.#pubSub.reopenWindows()
    do {
      await Promise.allSettled(this.#handOverSteps)
      await setImmediate()
    } while (this.#handOverSteps.size > 0)
    this.#channels.abandonAll()
    await withDeadline(this.#pubSub.flushed(), timeout)
    await this.redis.command((commands) => commands.del(leaseKey))
  }

  #renewBusyRecords (): void {
    if (!this.#heartbeat.isUp) return
    // A failure has been logged already, and a record outlasts several missed renewals.
    this.#records.renewBusy().catch(() => {})
  }

  async #recover (mayHaveLostData: boolean): Promise<void> {
    for (const id of this.#pendingRemovals) {
      await this.#records.release(id, 'end')
      this.#pendingRemovals.delete(id)
    }
    await this.#records?.reconcile(mayHaveLostData)
    await this.#tasks?.recover(mayHaveLostData)
  }

  #epochOrRefuse (): string {
    if (!this.#heartbeat.isUp) throw unavailable()
    return this.#heartbeat.epoch
  }

  async #accept (id: string, data: unknown, channel: Channel): Promise<Served<unknown>> {
    const served = await this.#sessions.accept(id, data, channel)
    if (served !== undefined) return served
    // A peer can learn that this instance adopted the session before Redis's reply has arrived
    // here. Replies come in order, so after a PING's reply that one has been handled too.
    const caughtUp = this.redis.command((commands) => commands.ping())
      .then(() => setImmediate(), () => { throw unavailable() })
    await this.#beforeLeaving(caughtUp)
    const servedAfterAll = await this.#sessions.accept(id, data, channel)
    if (servedAfterAll !== undefined) return servedAfterAll
    await this.#beforeLeaving(this.#records.release(id, 'hand-over'))
    return undefined
  }

  async #beforeLeaving (step: Promise<unknown>): Promise<void> {
    this.#handOverSteps.add(step)
    await step.finally(() => this.#handOverSteps.delete(step))
  }
}
