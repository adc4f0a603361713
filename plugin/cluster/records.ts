import type { Identity, OwnerFilter } from '../call/caller.js'
import { digest } from '../protocol/digest.js'
import type { SessionHost, StoredSession } from '../sessions/cluster.js'
import { type RedisConnections, unavailable } from './connections.js'
import { inBatches, type Script, type ScriptArguments } from './link.js'

/** The reply of the `locate` script. `unsure` means that a record or its home may yet come back. */
type Located =
  | ['missing' | 'nowhere' | 'homeless' | 'unsure']
  | ['here' | 'adopted', state: string]
  | ['peer', peer: string, epoch: string]

/**
 * When a record that is not there may be written. While an instance has its lease, nobody else can
 * have taken its sessions over and ended them, so `if-leased` brings back only what was lost.
 */
type Creation = 'always' | 'if-leased' | 'never'
type Saved = 'saved' | 'moved' | 'missing' | 'unsure'

/** The session records in Redis. */
export class Records {
  /** An endpoint with no sessions has none. */
  sessions: SessionHost | undefined
  /** Sessions whose records are being deleted, while their copies may still be here. */
  readonly #ending = new Set<string>()
  /** Ended sessions whose records are still in Redis. A request could otherwise rebuild one. */
  readonly #leftOver = new Set<string>()

  constructor (
    private readonly redis: RedisConnections, private readonly heartbeat: { readonly isUp: boolean }
  ) {}

  locate (id: string, access: Identity, hasRoom: boolean, arePeersBack: boolean): Promise<Located> {
    return this.#runFor(access, 'locate', id, Number(hasRoom), Number(arePeersBack))
  }

  write (session: StoredSession, creation: Creation): Promise<Saved> {
    return this.#runFor(session, 'save', session.id, session.storedState, creation)
  }

  /** Resolves to false, and drops the copy here, if the session has ended or moved. */
  async update (session: StoredSession): Promise<boolean> {
    const saved = await this.write(session, 'never')
    if (saved === 'missing' && await this.mayBeEvicted()) return this.restore(session.id)
    return this.#keepIf(saved, session.id)
  }

  /** Until Redis has evicted something, a record that is missing was deleted on purpose. */
  async mayBeEvicted (): Promise<boolean> {
    return Number((await this.redis.info().catch(this.redis.refuse)).evicted_keys) > 0
  }

  /** Writes an evicted record again. Resolves to false if the session does not live here. */
  async restore (id: string): Promise<boolean> {
    const session = this.#live(id)
    if (session === undefined) return false
    const saved = this.heartbeat.isUp ? await this.write(session, 'if-leased') : 'unsure'
    if (saved === 'unsure') throw unavailable()
    return this.#keepIf(saved, id)
  }

  /** No request renews the record of a session that only has an open stream or a long call. */
  renewBusy (): void {
    if (!this.heartbeat.isUp) return
    // A failure has been logged already, and a record outlasts several missed renewals.
    this.#forEach(async (session) => session.isBusy && this.update(session)).catch(() => {})
  }

  /** After an outage, writes every record, and drops the copies of what has ended or moved. */
  async recover (mayHaveLostData: boolean): Promise<void> {
    for (const id of this.#leftOver) {
      await this.release(id, 'end')
      this.#leftOver.delete(id)
    }
    await this.#forEach(async (session) =>
      this.#keepIf(await this.write(session, mayHaveLostData ? 'always' : 'never'), session.id))
  }

  /** Resolves to false if the session lives elsewhere. */
  async release (id: string, how: 'end' | 'hand-over'): Promise<boolean> {
    this.#ending.add(id)
    return await this.#run('release', id, how).finally(() => this.#ending.delete(id)) === 1
  }

  removeSoon (id: string): void {
    this.release(id, 'end').catch(() => this.#leftOver.add(id))
  }

  /** Records have no index by owner, so this looks at every key, a few hundred at a time. */
  async removeAllOf ({ owner, tenant }: OwnerFilter): Promise<void> {
    if (this.sessions === undefined) return
    const whose = [digest(owner), digestOrEmpty(tenant), this.redis.fixedServer]
    let cursor = '0'
    do cursor = await this.#run<string>('purge', '', cursor, ...whose)
    while (cursor !== '0')
  }

  #forEach (save: (session: StoredSession) => Promise<unknown>): Promise<void> {
    const sessions = this.sessions?.list() ?? []
    return inBatches(sessions, (session) => this.#live(session.id) === session && save(session))
  }

  /** Saving a session that has ended in the meantime would bring its record back. */
  #live (id: string): StoredSession | undefined {
    return this.#ending.has(id) ? undefined : this.sessions?.get(id)
  }

  #keepIf (saved: Saved, id: string): boolean {
    if (saved !== 'saved') this.sessions?.evict(id)
    return saved === 'saved'
  }

  #runFor<Result> (
    whose: Identity, script: Script, id: string, ...args: ScriptArguments
  ): Promise<Result> {
    // A session's home ends it at the idle timeout. Expiry is only for a record whose home is gone,
    // and comes later, so that a late renewal does not lose a live session.
    const ttl = Math.ceil((this.sessions as SessionHost).idleTimeout * 1.5)
    return this.#run(script, id, ...digestsOf(whose), ttl, ...args)
  }

  #run<Result> (script: Script, id: string, ...args: ScriptArguments): Promise<Result> {
    return this.redis.run<Result>(script, [`session:${id}`], ...args).catch(this.redis.refuse)
  }
}

/** The `owner`, `params` and `tenant` fields of a record. */
export function digestsOf ({ owner, pathParams, tenant }: Identity): [string, string, string] {
  return [digest(owner), digestOrEmpty(pathParams), digestOrEmpty(tenant)]
}

function digestOrEmpty (text: string | undefined): string {
  return text ? digest(text) : ''
}
