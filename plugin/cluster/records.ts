import { digest } from '../protocol/digest.js'
import type { Identity, OwnerFilter } from '../call/caller.js'
import type { SessionHost, StoredSession } from '../sessions/cluster.js'
import { type RedisConnections, unavailable } from './connections.js'
import type { ScriptArguments } from './link.js'
import type { Script } from './scripts.js'
import { readServerInfo } from './server-info.js'

const SAVES_AT_ONCE = 200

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
  /**
   * A session's home ends it at the idle timeout. Expiry is only for a record whose home is gone,
   * and comes later, so that a late renewal does not lose a live session.
   */
  readonly #ttl: number
  /** Sessions whose records are being deleted, while their copies may still be here. */
  readonly #ending = new Set<string>()

  constructor (
    private readonly redis: RedisConnections,
    private readonly sessions: SessionHost,
    private readonly heartbeat: { readonly isUp: boolean }
  ) {
    this.#ttl = Math.ceil(sessions.idleTimeout * 1.5)
  }

  locate (
    id: string, access: Identity, hasRoom: boolean, arePeersBack: boolean
  ): Promise<Located> {
    const flags = [Number(hasRoom), Number(arePeersBack)]
    return this.#run('locate', id, digest(access.owner), this.#ttl, ...flags, ...scopeOf(access))
  }

  async create (session: StoredSession): Promise<boolean> {
    return await this.#write(session, 'always') === 'saved'
  }

  /** Resolves to false, and drops the copy here, if the session has ended or moved. */
  async update (session: StoredSession): Promise<boolean> {
    const saved = await this.#write(session, 'never')
    if (saved === 'missing' && await this.mayBeEvicted()) return this.restore(session.id)
    return this.#keepIf(saved, session.id)
  }

  /** Until Redis has evicted something, a record that is missing was deleted on purpose. */
  async mayBeEvicted (): Promise<boolean> {
    const { evictedKeys } = await readServerInfo(this.redis).catch(this.redis.refuse)
    return evictedKeys > 0
  }

  /** Writes an evicted record again. Resolves to false if the session does not live here. */
  async restore (id: string): Promise<boolean> {
    const session = this.#live(id)
    if (session === undefined) return false
    const saved = this.heartbeat.isUp ? await this.#write(session, 'if-leased') : 'unsure'
    if (saved === 'unsure') throw unavailable()
    return this.#keepIf(saved, id)
  }

  /** No request renews the record of a session that only has an open stream or a long call. */
  renewBusy (): Promise<void> {
    const busy = this.sessions.list().filter(({ isBusy }) => isBusy)
    return this.#forEach(busy, (session) => this.update(session))
  }

  /** After an outage, writes every record, and drops the copies of what has ended or moved. */
  reconcile (mayHaveLostData: boolean): Promise<void> {
    return this.#forEach(this.sessions.list(), async (session) => {
      this.#keepIf(await this.#write(session, mayHaveLostData ? 'always' : 'never'), session.id)
    })
  }

  /** Resolves to false if the session lives elsewhere. */
  async release (id: string, how: 'end' | 'hand-over'): Promise<boolean> {
    this.#ending.add(id)
    return await this.#run('release', id, how).finally(() => this.#ending.delete(id)) === 1
  }

  /** Records have no index by owner, so this looks at every key, a few hundred at a time. */
  async removeAllOf ({ owner, tenant }: OwnerFilter): Promise<void> {
    const whose = [digest(owner), digestOrEmpty(tenant), this.redis.fixedServer]
    let cursor = '0'
    do cursor = await this.#run<string>('purge', '', cursor, ...whose)
    while (cursor !== '0')
  }

  /** Takes a few at a time, so that no command waits past its timeout. */
  async #forEach (
    sessions: StoredSession[], save: (session: StoredSession) => Promise<unknown>
  ): Promise<void> {
    while (sessions.length > 0) {
      const batch = sessions.splice(0, SAVES_AT_ONCE)
      await Promise.all(batch.filter((session) => this.#live(session.id) === session).map(save))
    }
  }

  /** Saving a session that has ended in the meantime would bring its record back. */
  #live (id: string): StoredSession | undefined {
    const session = this.sessions.get(id)
    return this.#ending.has(id) ? undefined : session
  }

  #keepIf (saved: Saved, id: string): boolean {
    if (saved !== 'saved') this.sessions.evict(id)
    return saved === 'saved'
  }

  #write (session: StoredSession, creation: Creation): Promise<Saved> {
    const { id, owner, storedState } = session
    const scope = scopeOf(session)
    return this.#run('save', id, digest(owner), this.#ttl, storedState, creation, ...scope)
  }

  #run<Result> (script: Script, id: string, ...args: ScriptArguments): Promise<Result> {
    return this.redis.run<Result>(script, id, ...args).catch(this.redis.refuse)
  }
}

/** The `params` and `tenant` fields. An endpoint that has no use for one does not store it. */
export function scopeOf ({ pathParams, tenant }: Identity): string[] {
  return [pathParams, tenant].map(digestOrEmpty)
}

function digestOrEmpty (text: string | undefined): string {
  return text ? digest(text) : ''
}
