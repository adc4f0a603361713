import type { RedisConnections } from './connections.js'
import { readServerInfo, type ServerInfo } from './server-info.js'

// An instance's lease is a key that expires unless the instance keeps renewing it. It holds the
// instance's epoch, which changes whenever messages to or from the instance may have been lost.

export interface PeerWatch {
  peers: string[]
  /** `epochOf` gives `null` for a peer that is gone. */
  check (epochOf: (peer: string) => string | null): void
}

type BeatReply = [hadLease: number, isSubscribed: number, ...epochs: Array<string | null>]

/** What depends on the heartbeat. */
export interface HeartbeatListener {
  /** Messages to or from this instance may have been lost. */
  onDisruption (): void
  /** Redis is back, and if `mayHaveLostData`, perhaps without some records. */
  onRecovery (mayHaveLostData: boolean): Promise<void>
  /** Asked before each beat, for the peers whose leases that beat should read. */
  watch (): PeerWatch[]
}

/** Keeps this instance's lease and subscriptions, and notices outages. */
export class Heartbeat {
  isUp = false
  /** When it last came up, by `performance.now()`. */
  upSince = 0
  #disruptions = 0
  #peersBackAt = 0
  #isStopped = false
  #server: ServerInfo | undefined
  #timer: NodeJS.Timeout | undefined

  constructor (
    private readonly redis: RedisConnections, private readonly listener: HeartbeatListener
  ) {}

  /** Peers read it from the lease, and give up the relays that began in an earlier one. */
  get epoch (): string {
    return String(this.#disruptions)
  }

  get hasHadOutage (): boolean {
    return this.#disruptions > 0
  }

  /** Whether every living peer has had the time to come back from the last outage. */
  get arePeersBack (): boolean {
    return this.isUp && performance.now() >= this.#peersBackAt
  }

  async start (): Promise<void> {
    await this.redis.link.start()
    await this.#beat()
    // Redis answered at boot, so there was no outage that peers would have to come back from.
    if (this.isUp) this.#peersBackAt = 0
  }

  stop (): void {
    this.#isStopped = true
    clearTimeout(this.#timer)
  }

  disrupt (error: unknown): void {
    if (!this.#isStopped) this.redis.link.faults.outage(error)
    this.isUp = false
    this.#disruptions++
    this.listener.onDisruption()
  }

  async #beat (): Promise<void> {
    const { redis, epoch, isUp } = this
    try {
      // Repeating a subscription changes nothing, and shows that the connection is alive.
      await redis.subscribe()
      await this.#renewLease(epoch, isUp)
      if (!isUp) await this.#recover(epoch)
    } catch (error) {
      this.disrupt(error)
    }
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#beat(), redis.timeout / 2).unref()
  }

  async #renewLease (epoch: string, isUp: boolean): Promise<void> {
    const { redis } = this
    // A beat that was under way must not bring back the lease of an instance that is leaving.
    if (this.#isStopped) return
    const watches = this.listener.watch()
    const peers = [...new Set(watches.flatMap((watch) => watch.peers))]
    const [hadLease, isSubscribed, ...epochs] =
      await redis.run<BeatReply>('beat', '', epoch, 5 * redis.timeout, Number(isUp), ...peers)
    if (isSubscribed === 0 && !this.#isStopped) {
      redis.link.reconnect()
      throw new Error('The two connections reached different servers, as can happen in a failover.')
    }
    for (const { check } of watches) check((peer) => epochs[peers.indexOf(peer)] ?? null)
    if (isUp && hadLease === 0) throw new Error('The lease ran out, or Redis evicted it.')
  }

  async #recover (epoch: string): Promise<void> {
    const { faults } = this.redis.link
    const server = await readServerInfo(this.redis)
    if (server.evictionPolicy !== undefined) faults.mayEvict(server.evictionPolicy)
    const before = this.#server
    const isSameServer = before !== undefined && server.runId === before.runId
    await this.listener.onRecovery(!isSameServer || server.evictedKeys > before.evictedKeys)
    // After another disruption in the meantime, the next beat has to recover again.
    this.isUp = epoch === this.epoch
    this.#server = server
    this.upSince = performance.now()
    this.#peersBackAt = this.upSince + 3 * this.redis.timeout
    if (this.isUp) faults.recovered()
  }
}
