import { setTimeout as sleep } from 'node:timers/promises'
import type { RedisConnections } from './connections.js'

// An instance's lease is a key that expires unless the instance keeps renewing it. Its value is the
// instance's epoch, which changes whenever messages to or from the instance may have been lost.

/**
 * Tells peers that this instance can resume streams. Release 0.1 writes a bare number, and only
 * compares the epochs of others for equality, so the suffix does not disturb it.
 */
const EPOCH_SUFFIX = '/2'

/** Whether the instance with this epoch can resume streams, which release 0.1 cannot. */
export function canResumeStreams (epoch: string): boolean {
  return epoch.includes('/')
}

export interface PeerWatch {
  peers: string[]
  /** Takes the epochs of `peers` in the same order, with `null` for a peer that is gone. */
  check (epochs: Array<string | null>): void
}

type BeatReply = [hadLease: number, ...epochs: Array<string | null>]

/** What depends on the heartbeat. */
export interface HeartbeatListener {
  /** Messages to or from this instance may have been lost. */
  onDisruption (): void
  /** Redis is back, and if `restarted`, perhaps without its data. */
  onRecovery (restarted: boolean): Promise<void>
  /** Asked before each beat, for the peers whose leases that beat should read. */
  watch (): PeerWatch
}

/** Keeps this instance's lease and subscriptions, and notices outages. */
export class Heartbeat {
  isUp = false
  #disruptions = 0
  #peersBackAt = 0
  #isStopped = false
  #redisRunId: string | undefined
  #timer: NodeJS.Timeout | undefined

  constructor (
    private readonly redis: RedisConnections, private readonly listener: HeartbeatListener
  ) {
    for (const connection of [redis.commands, redis.subscriber]) {
      connection.on('close', () => this.disrupt(new Error('The connection closed.')))
    }
  }

  /** Peers read it from the lease, and give up the relays that began in an earlier one. */
  get epoch (): string {
    return this.#disruptions + EPOCH_SUFFIX
  }

  /** Whether every living peer has had the time to come back from the last outage. */
  get arePeersBack (): boolean {
    return this.isUp && performance.now() >= this.#peersBackAt
  }

  async start (): Promise<void> {
    const { commands, subscriber, timeout, log } = this.redis
    const connecting = Promise.allSettled([commands.connect(), subscriber.connect()])
    await Promise.race([connecting, sleep(timeout, undefined, { ref: false })])
    await this.#beat()
    // Redis answered at boot, so there was no outage that peers would have to come back from.
    if (this.isUp) this.#peersBackAt = 0
    else log.warn('MCP cluster cannot reach Redis. Session requests get 503 until it can.')
  }

  stop (): void {
    this.#isStopped = true
    clearTimeout(this.#timer)
  }

  disrupt (error: unknown): void {
    if (this.isUp && !this.#isStopped) this.redis.log.warn({ err: error }, 'MCP cluster lost Redis')
    this.isUp = false
    this.#disruptions++
    this.listener.onDisruption()
  }

  async #beat (): Promise<void> {
    const { redis, epoch, isUp } = this
    try {
      // Repeating a subscription changes nothing, and shows that the connection is alive.
      await redis.subscriber.subscribe(redis.inboxOf(redis.id), redis.eventChannel)
      const { peers, check } = this.listener.watch()
      const leaseTtl = 5 * redis.timeout
      const [hadLease, ...epochs] =
        await redis.run<BeatReply>('beat', '', epoch, leaseTtl, ...peers)
      check(epochs)
      if (!isUp) await this.#recover(epoch)
      else if (hadLease === 0) throw new Error('The lease ran out.')
    } catch (error) {
      this.disrupt(error)
    }
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#beat(), redis.timeout / 2).unref()
  }

  async #recover (epoch: string): Promise<void> {
    // Redis takes a new run_id each time it starts.
    const runId = String(/run_id:\w+/.exec(await this.redis.commands.info('server')))
    await this.listener.onRecovery(runId !== this.#redisRunId)
    this.#redisRunId = runId
    // After another disruption in the meantime, the next beat has to recover again.
    this.isUp = epoch === this.epoch
    this.#peersBackAt = performance.now() + 3 * this.redis.timeout
    this.redis.log.info('MCP cluster reached Redis')
  }
}
