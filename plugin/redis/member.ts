import { setImmediate } from 'node:timers/promises'
import type { ResponseSink } from '../response/sink.js'
import type { SerializedRequest } from '../session/caller.js'
import type {
  ClusterMember, SessionAccess, SessionHost, SessionLocation, StoredSession
} from '../session/cluster.js'
import type { ServerEvent } from '../session/notifier.js'
import { type RedisConnections, unavailable } from './connections.js'
import { hasCurrentFeatures, Heartbeat } from './heartbeat.js'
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
  readonly #unremoved = new Set<string>()
  /** Steps towards telling a peer that its request was not run. Cut short, they would make it fail the call. */
  readonly #steps = new Set<Promise<unknown>>()
  #renewal: NodeJS.Timeout | undefined

  constructor (private readonly redis: RedisConnections, onEvent: (event: ServerEvent) => void) {
    this.#pubSub = new PubSub(redis, (error) => this.#heartbeat.disrupt(error))
    this.#relays = new Relays(redis, this.#pubSub, (id, exchange, sink) => this.#serveRelayed(id, exchange, sink))
    this.#heartbeat = new Heartbeat(redis, {
      onDisruption: () => this.#relays.abandonAll(),
      onRecovery: (restarted) => this.#recover(restarted),
      watch: () => this.#relays.watch()
    })
    this.#pubSub.listen((from, message) => message.type === 'event' ? onEvent(message.event) : this.#relays.receive(from, message))
  }

  host (home: SessionHost): void {
    this.#sessions = home
    this.#records = new Records(this.redis, home)
    // No request renews the record of a session that only has an open stream or a long call.
    this.#renewal = setInterval(() => {
      if (this.#heartbeat.isUp) this.#records.saveAll(({ isBusy }) => isBusy, false).catch(Boolean)
    }, home.idleTimeout / 3).unref()
  }

  start (): Promise<void> {
    return this.#heartbeat.start()
  }

  async locate (id: string, access: SessionAccess, hasRoom: boolean): Promise<SessionLocation> {
    const ours = this.#checkUp()
    const located = await this.#records.locate(id, access, hasRoom, this.#heartbeat.isSure)
    if (located[0] === 'unsure' || this.#checkUp() !== ours) throw unavailable()
    if (located[0] === 'here' || located[0] === 'adopted') {
      return { at: 'here', storedState: located[1], isAdopted: located[0] === 'adopted' }
    }
    if (located[0] !== 'peer') return { at: located[0] }
    const [, peer, theirs] = located
    return {
      at: 'peer',
      canResume: hasCurrentFeatures(theirs),
      relay: ({ sent, sink }) => this.#relays.forward(peer, { theirs, ours }, id, sent, sink)
    }
  }

  async create (session: StoredSession): Promise<void> {
    this.#checkUp()
    await this.#records.save(session, true)
  }

  async update (session: StoredSession): Promise<void> {
    if (!await this.#records.save(session, false)) throw unavailable()
  }

  async remove (id: string): Promise<void> {
    this.#checkUp()
    if (!await this.#records.release(id, 'end')) throw unavailable()
  }

  removeSoon (id: string): void {
    this.#records.release(id, 'end').catch(() => this.#unremoved.add(id))
  }

  publish (event: ServerEvent): void {
    this.#pubSub.send(this.redis.eventChannel, { type: 'event', event })
  }

  async leave (): Promise<void> {
    clearInterval(this.#renewal)
    this.#heartbeat.stop()
    const { commands, subscriber, leaseKey } = this.redis
    const farewell = async (): Promise<void> => {
      // From here on, peers know for certain that their requests did not arrive, and take the sessions over.
      await subscriber.unsubscribe()
      do {
        await Promise.allSettled(this.#steps)
        await setImmediate()
      } while (this.#steps.size > 0)
      this.#relays.abandonAll()
      await this.#pubSub.flushed()
      await commands.del(leaseKey)
    }
    if (this.#heartbeat.isUp) await farewell().catch(Boolean)
    this.redis.disconnect()
  }

  async #recover (restarted: boolean): Promise<void> {
    for (const id of this.#unremoved) {
      await this.#records.release(id, 'end')
      this.#unremoved.delete(id)
    }
    await this.#records?.saveAll(() => true, restarted)
  }

  /** Returns the epoch. */
  #checkUp (): string {
    if (!this.#heartbeat.isUp) throw unavailable()
    return this.#heartbeat.epoch
  }

  async #serveRelayed (id: string, exchange: SerializedRequest, sink: ResponseSink): Promise<boolean> {
    if (await this.#sessions.serveRelayed(id, exchange, sink)) return true
    // A peer can hear that this instance adopted the session before this instance has. This waits for those replies.
    await this.#beforeLeaving(this.redis.commands.ping().then(() => setImmediate(), () => { throw unavailable() }))
    if (await this.#sessions.serveRelayed(id, exchange, sink)) return true
    await this.#beforeLeaving(this.#records.release(id, 'hand-over'))
    return false
  }

  async #beforeLeaving (step: Promise<unknown>): Promise<void> {
    this.#steps.add(step)
    await step.finally(() => this.#steps.delete(step))
  }
}
