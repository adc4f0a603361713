import { createHash } from 'node:crypto'
import type { SessionAccess, SessionHost, StoredSession } from '../session/cluster.js'
import { type RedisConnections, type ScriptArguments, unavailable } from './connections.js'
import type { Script } from './scripts.js'

const SAVES_AT_ONCE = 200

/** The reply of the `locate` script. `unsure` means that a record or its home may yet come back. */
type Located =
  | ['nowhere' | 'homeless' | 'unsure']
  | ['here' | 'adopted', state: string]
  | ['peer', peer: string, epoch: string]

/** The session records in Redis. */
export class Records {
  /**
   * A session's home ends it at the idle timeout. Expiry is only for a record whose home is gone,
   * and comes later, so that a late renewal does not lose a live session.
   */
  readonly #ttl: number

  constructor (private readonly redis: RedisConnections, private readonly sessions: SessionHost) {
    this.#ttl = Math.ceil(sessions.idleTimeout * 1.5)
  }

  locate (
    id: string, { owner, pathParams }: SessionAccess, hasRoom: boolean, arePeersBack: boolean
  ): Promise<Located> {
    const flags = [Number(hasRoom), Number(arePeersBack)]
    return this.#run('locate', id, digest(owner), this.#ttl, ...flags, paramsField(pathParams))
  }

  /** Resolves to false, and drops the copy here, if the session has ended or moved. */
  async save (session: StoredSession, mayCreate: boolean): Promise<boolean> {
    const { id, owner, pathParams, storedState } = session
    const saved = await this.#run(
      'save', id, digest(owner), this.#ttl, storedState, Number(mayCreate), paramsField(pathParams)
    )
    if (saved === 0) this.sessions.evict(id)
    return saved === 1
  }

  /** Saves a few at a time, so that no command waits past its timeout. */
  async saveAll (which: (session: StoredSession) => boolean, mayCreate: boolean): Promise<void> {
    const sessions = this.sessions.list().filter(which)
    while (sessions.length > 0) {
      // Saving a session that has ended in the meantime would bring its record back.
      const live = new Set(this.sessions.list())
      const batch = sessions.splice(0, SAVES_AT_ONCE).filter((session) => live.has(session))
      await Promise.all(batch.map((session) => this.save(session, mayCreate)))
    }
  }

  /** Resolves to false if the session lives elsewhere. */
  async release (id: string, how: 'end' | 'hand-over'): Promise<boolean> {
    return await this.#run('release', id, how) === 1
  }

  /** Runs a script, and turns its failure into the refusal that the client gets. */
  async #run<Result> (script: Script, id: string, ...args: ScriptArguments): Promise<Result> {
    try {
      return await this.redis.run<Result>(script, id, ...args)
    } catch (error) {
      this.redis.log.warn({ err: error }, 'MCP cluster command failed')
      throw unavailable()
    }
  }
}

/** An endpoint whose path has no parameters stores none. */
function paramsField (pathParams: string): string {
  return pathParams === '' ? '' : digest(pathParams)
}

/** An owner or a path can be personal data or a secret, and Redis only has to compare them. */
function digest (text: string): string {
  return createHash('sha256').update(text).digest('base64url')
}
