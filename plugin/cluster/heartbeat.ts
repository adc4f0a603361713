import { type RedisConnections, unavailable } from './connections.js'

// An instance's lease is a key that expires unless the instance keeps renewing it. It holds the
// instance's epoch, which changes whenever messages to or from the instance may have been lost.

type BeatReply = [hadLease: number, isSubscribed: number, ...epochs: Array<string | null>]

/** What depends on the heartbeat. */
export interface HeartbeatListener {
  /** Messages to or from this instance may have been lost. */
  onDisruption (): void
  /** Redis is back, and if `mayHaveLostData`, perhaps without some records. */
  onRecovery (mayHaveLostData: boolean): Promise<void>
  /** Runs at each beat while every living peer can hear this instance. */
  onPeersBack (): void
  /** Each is told the epoch that the next beat finds, or `null` if it is gone. */
  peersToWatch (): Array<{ id: string, check (epoch: string | null): void }>
}

/** Keeps this instance's lease and subscriptions, and notices outages. */
export class Heartbeat {
  isUp = false
  /** When it last came up, by `performance.now()`. */
  upSince = 0
  #disruptions = 0
  #peersBackAt = 0
  #isStopped = false
  #lastInfo: Record<string, string> = {}
  #timer: NodeJS.Timeout | undefined

  constructor (
    private readonly redis: RedisConnections, private readonly listener: HeartbeatListener
  ) {}

  get hasHadOutage (): boolean {
    return this.#disruptions > 0
  }

  /** Whether every living peer has had the time to come back from the last outage. */
  get arePeersBack (): boolean {
    return this.isUp && performance.now() >= this.#peersBackAt
  }

  /** Peers read the epoch from the lease, and give up the relays that began in an earlier one. */
  epochOrRefuse (store?: 'task'): string {
    if (!this.isUp) throw unavailable(store)
    return String(this.#disruptions)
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
    const { redis, isUp } = this
    const epoch = this.#disruptions
    try {
      // Repeating a subscription changes nothing, and shows that the connection is alive.
      await redis.listen('subscribe')
      await this.#renewLease(epoch, isUp)
      if (!isUp) await this.#recover(epoch)
      if (this.arePeersBack) this.listener.onPeersBack()
    } catch (error) {
      this.disrupt(error)
    }
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#beat(), redis.timeout / 2).unref()
  }

  async #renewLease (epoch: number, isUp: boolean): Promise<void> {
    const { redis } = this
    // A beat that was under way must not bring back the lease of an instance that is leaving.
    if (this.#isStopped) return
    const peers = this.listener.peersToWatch()
    const args = [epoch, 5 * redis.timeout, Number(isUp), ...peers.map(({ id }) => id)]
    const [hadLease, isSubscribed, ...epochs] = await redis.run<BeatReply>('beat', [], ...args)
    if (isSubscribed === 0 && !this.#isStopped) {
      redis.link.reconnect()
      throw new Error('The two connections reached different servers, as can happen in a failover.')
    }
    peers.forEach((peer, index) => peer.check(epochs[index] ?? null))
    if (isUp && hadLease === 0) throw new Error('The lease ran out, or Redis evicted it.')
  }

  async #recover (epoch: number): Promise<void> {
    const { faults } = this.redis.link
    const info = await this.redis.info()
    const { maxmemory, maxmemory_policy: policy = 'noeviction' } = info
    if (maxmemory !== '0' && policy !== 'noeviction') faults.mayEvict(policy)
    // `run_id` changes with each start of Redis, and so with each failover.
    const hasChanged = (field: string): boolean => info[field] !== this.#lastInfo[field]
    await this.listener.onRecovery(hasChanged('run_id') || hasChanged('evicted_keys'))
    // After another disruption in the meantime, the next beat has to recover again.
    this.isUp = epoch === this.#disruptions
    this.#lastInfo = info
    this.upSince = performance.now()
    this.#peersBackAt = this.upSince + 3 * this.redis.timeout
    if (this.isUp) faults.recovered()
  }
}
