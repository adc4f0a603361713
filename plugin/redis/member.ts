import { setImmediate } from 'node:timers/promises'
import type { ServerEvent } from '@modelcontextprotocol/server'
import type { Sink } from '../answer/sink.js'
import type { Home, Member, Place, Stored } from '../sdk/cluster.js'
import type { Exchange } from '../sdk/exchange.js'
import { Heartbeat } from './heartbeat.js'
import { type Link, unavailable } from './link.js'
import { Mail } from './mail.js'
import { Records } from './records.js'
import { Relays } from './relays.js'

/** One endpoint of one instance, as a member of a cluster on Redis. */
export class RedisMember implements Member {
  readonly #mail: Mail
  readonly #relays: Relays
  readonly #heartbeat: Heartbeat
  /** Set by `host`, which an endpoint with no sessions never calls. */
  #home!: Home
  #records!: Records
  /** Ended sessions whose records are still in Redis. A request could otherwise rebuild one. */
  readonly #unremoved = new Set<string>()
  /** Steps towards telling a peer that its request was not run. Cut short, they would make it fail the call. */
  readonly #steps = new Set<Promise<unknown>>()
  #renewal: NodeJS.Timeout | undefined

  constructor (private readonly link: Link, onEvent: (event: ServerEvent) => void) {
    this.#mail = new Mail(link, (error) => this.#heartbeat.disrupt(error))
    this.#relays = new Relays(link, this.#mail, (id, exchange, sink) => this.#serveRelayed(id, exchange, sink))
    this.#heartbeat = new Heartbeat(link, {
      onDisruption: () => this.#relays.abandonAll(),
      onRecovery: (restarted) => this.#recover(restarted),
      watch: () => this.#relays.watch()
    })
    this.#mail.listen((from, letter) => letter.type === 'event' ? onEvent(letter.event) : this.#relays.receive(from, letter))
  }

  host (home: Home): void {
    this.#home = home
    this.#records = new Records(this.link, home)
    // No request renews the record of a session that only has an open stream or a long call.
    this.#renewal = setInterval(() => {
      if (this.#heartbeat.isUp) this.#records.saveAll(({ isBusy }) => isBusy, false).catch(Boolean)
    }, home.idleTimeout / 3).unref()
  }

  start (): Promise<void> {
    return this.#heartbeat.start()
  }

  async locate (id: string, owner: string, hasRoom: boolean): Promise<Place> {
    const ours = this.#checkUp()
    const located = await this.#records.locate(id, owner, hasRoom, this.#heartbeat.isSure)
    if (located[0] === 'unsure' || this.#checkUp() !== ours) throw unavailable()
    if (located[0] === 'here' || located[0] === 'adopted') return { at: 'here', state: located[1], adopted: located[0] === 'adopted' }
    if (located[0] !== 'peer') return { at: located[0] }
    const [, peer, theirs] = located
    return { at: 'peer', relay: (exchange, sink) => this.#relays.forward(peer, { theirs, ours }, id, exchange, sink) }
  }

  async create (session: Stored): Promise<void> {
    this.#checkUp()
    await this.#records.save(session, true)
  }

  async update (session: Stored): Promise<void> {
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
    this.#mail.send(this.link.eventChannel, { type: 'event', event })
  }

  async leave (): Promise<void> {
    clearInterval(this.#renewal)
    this.#heartbeat.stop()
    const { commands, subscriber, leaseKey } = this.link
    const farewell = async (): Promise<void> => {
      // From here on, peers know for certain that their requests did not arrive, and take the sessions over.
      await subscriber.unsubscribe()
      do {
        await Promise.allSettled(this.#steps)
        await setImmediate()
      } while (this.#steps.size > 0)
      this.#relays.abandonAll()
      await this.#mail.flushed()
      await commands.del(leaseKey)
    }
    if (this.#heartbeat.isUp) await farewell().catch(Boolean)
    this.link.disconnect()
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
    return String(this.#heartbeat.epoch)
  }

  async #serveRelayed (id: string, exchange: Exchange, sink: Sink): Promise<boolean> {
    if (await this.#home.serveRelayed(id, exchange, sink)) return true
    // A peer can hear that this instance adopted the session before this instance has. This waits for those replies.
    await this.#beforeLeaving(this.link.commands.ping().then(() => setImmediate(), () => { throw unavailable() }))
    if (await this.#home.serveRelayed(id, exchange, sink)) return true
    await this.#beforeLeaving(this.#records.release(id, 'hand-over'))
    return false
  }

  async #beforeLeaving (step: Promise<unknown>): Promise<void> {
    this.#steps.add(step)
    await step.finally(() => this.#steps.delete(step))
  }
}
