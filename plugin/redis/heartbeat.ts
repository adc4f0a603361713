import { setTimeout as sleep } from 'node:timers/promises'
import type { Link } from './link.js'

/** What depends on the heartbeat. */
export interface Pulse {
  /** Messages to or from this instance may have been lost. */
  onDisruption (): void
  /** Redis is back, and if `restarted`, perhaps without its data. */
  onRecovery (restarted: boolean): Promise<void>
  /** The peers to check on, and what to do with their epochs. */
  watch (): [peers: string[], check: (epochs: Array<string | null>) => void]
}

/** Keeps this instance's lease and subscriptions, and notices outages. */
export class Heartbeat {
  /** Goes up with every disruption. Peers read it from the lease, and so learn that their messages may be lost. */
  epoch = 0
  isUp = false
  #sureFrom = 0
  #isStopped = false
  #redisRun: string | undefined
  #timer: NodeJS.Timeout | undefined

  constructor (private readonly link: Link, private readonly pulse: Pulse) {
    for (const connection of [link.commands, link.subscriber]) connection.on('close', () => this.disrupt(new Error('The connection closed.')))
  }

  /** Whether every living peer has had the time to come back from the last outage. */
  get isSure (): boolean {
    return this.isUp && performance.now() >= this.#sureFrom
  }

  async start (): Promise<void> {
    const { commands, subscriber, timeout, log } = this.link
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
    if (this.isUp && !this.#isStopped) this.link.log.warn({ err: error }, 'MCP cluster lost Redis')
    this.isUp = false
    this.epoch++
    this.pulse.onDisruption()
  }

  async #beat (): Promise<void> {
    const { link, epoch, isUp } = this
    try {
      // Repeating a subscription changes nothing, and shows that the connection is alive.
      await link.subscriber.subscribe(link.inboxOf(link.id), link.eventChannel)
      const [peers, check] = this.pulse.watch()
      const [hadLease, ...epochs] = await link.run<[number, ...Array<string | null>]>('beat', '', epoch, 5 * link.timeout, ...peers)
      check(epochs)
      if (!isUp) await this.#recover(epoch)
      else if (hadLease === 0) throw new Error('The lease ran out.')
    } catch (error) {
      this.disrupt(error)
    }
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#beat(), link.timeout / 2).unref()
  }

  async #recover (epoch: number): Promise<void> {
    const run = String(/run_id:\w+/.exec(await this.link.commands.info('server')))
    await this.pulse.onRecovery(run !== this.#redisRun)
    this.#redisRun = run
    this.isUp = epoch === this.epoch
    this.#sureFrom = performance.now() + 3 * this.link.timeout
    this.link.log.info('MCP cluster reached Redis')
  }
}
