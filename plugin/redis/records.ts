import { createHash } from 'node:crypto'
import type { SessionAccess, SessionHost, StoredSession } from '../session/cluster.js'
import { type RedisConnections, unavailable } from './connections.js'

const SAVES_AT_ONCE = 200

type Located = ['nowhere' | 'homeless' | 'unsure'] | ['here' | 'adopted', state: string] | ['peer', peer: string, epoch: string]

/** The session records in Redis. */
export class Records {
  /** The home ends an idle session on time. Expiry is for those whose home is gone, and leaves room for a late renewal. */
  readonly #ttl: number

  constructor (private readonly redis: RedisConnections, private readonly home: SessionHost) {
    this.#ttl = Math.ceil(home.idleTimeout * 1.5)
  }

  locate (id: string, { owner, scope }: SessionAccess, hasRoom: boolean, isSure: boolean): Promise<Located> {
    return this.#refuseOnFailure(this.redis.run('locate', id, digest(owner), this.#ttl, Number(hasRoom), Number(isSure), scope && digest(scope)))
  }

  /** Resolves to false, and drops the copy here, if the session has ended or moved. */
  async save ({ id, owner, scope, storedState }: StoredSession, mayCreate: boolean): Promise<boolean> {
    const saved = await this.#refuseOnFailure(this.redis.run('save', id, digest(owner), this.#ttl, storedState, Number(mayCreate), scope && digest(scope)))
    if (saved === 0) this.home.evict(id)
    return saved === 1
  }

  /** In small lots, so that no command waits past its timeout. A session that ends meanwhile is skipped. */
  async saveAll (which: (session: StoredSession) => boolean, mayCreate: boolean): Promise<void> {
    const sessions = this.home.list().filter(which)
    while (sessions.length > 0) {
      const held = new Set(this.home.list())
      await Promise.all(sessions.splice(0, SAVES_AT_ONCE).filter((session) => held.has(session)).map((session) => this.save(session, mayCreate)))
    }
  }

  /** Resolves to false if the session lives elsewhere. */
  async release (id: string, how: 'end' | 'hand-over'): Promise<boolean> {
    return await this.#refuseOnFailure(this.redis.run('release', id, how)) === 1
  }

  async #refuseOnFailure<Result> (command: Promise<Result>): Promise<Result> {
    try {
      return await command
    } catch (error) {
      this.redis.log.warn({ err: error }, 'MCP cluster command failed')
      throw unavailable()
    }
  }
}

/** An owner can be an e-mail address, or worse. Redis only has to compare it. */
function digest (owner: string): string {
  return createHash('sha256').update(owner).digest('base64url')
}
