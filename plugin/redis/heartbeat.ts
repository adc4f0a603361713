import { setTimeout as sleep } from 'node:timers/promises'
import type { RedisConnections } from './connections.js'

/** Ends an epoch. Release 0.1 writes the bare number, and only compares what others write. */
const FEATURES = '/2'

/** Whether the instance with this epoch knows what the cluster messages have gained since 0.1. */
export function hasCurrentFeatures (epoch: string): boolean {
  return epoch.includes('/')
}

/** What depends on the heartbeat. */
export interface HeartbeatListener {
  /** Messages to or from this instance may have been lost. */
  onDisruption (): void
  /** Redis is back, and if `restarted`, perhaps without its data. */
  onRecovery (restarted: boolean): Promise<void>
  /** The peers to check on, and what to do with their epochs. */
  watch (): [peers: string[], check: (epochs: Array<string | null>) => void]
}

/** Keeps this instance's lease and subscriptions, and notices outages. */
export class Heartbeat {
  #disruptions = 0
  isUp = false
  #sureFrom = 0
  #isStopped = false
  #redisRun: string | undefined
  #timer: NodeJS.Timeout | undefined

  constructor (private readonly redis: RedisConnections, private readonly listener: HeartbeatListener) {
    for (const connection of [redis.commands, redis.subscriber]) connection.on('close', () => this.disrupt(new Error('The connection closed.')))
  }

  /** Changes with every disruption. Peers read it from the lease, and so learn of lost messages. */
  get epoch (): string {
    return this.#disruptions + FEATURES
  }

  /** Whether every living peer has had the time to come back from the last outage. */
  get isSure (): boolean {
    return this.isUp && performance.now() >= this.#sureFrom
  }

  async start (): Promise<void> {
    const { commands, subscriber, timeout, log } = this.redis
    await Promise.race([Promise.allSettled([commands.connect(), subscriber.connect()]), sleep(timeout, undefined, { ref: false })])
    await this.#beat()
    if (this.isUp) this.#sureFrom = 0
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
      const [peers, check] = this.listener.watch()
      const [hadLease, ...epochs] = await redis.run<[number, ...Array<string | null>]>('beat', '', epoch, 5 * redis.timeout, ...peers)
      check(epochs)
      if (!isUp) await this.#recover(epoch)
      else if (hadLease === 0) throw new Error('The lease ran out.')
    } catch (error) {
      this.disrupt(error)
    }
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#beat(), redis.timeout / 2).unref()
  }

  async #recover (epoch: string): Promise<void> {
    const run = String(/run_id:\w+/.exec(await this.redis.commands.info('server')))
    await this.listener.onRecovery(run !== this.#redisRun)
    this.#redisRun = run
    this.isUp = epoch === this.epoch
    this.#sureFrom = performance.now() + 3 * this.redis.timeout
    this.redis.log.info('MCP cluster reached Redis')
  }
}
