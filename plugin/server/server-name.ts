import { setTimeout as sleep } from 'node:timers/promises'
import { FifoMap } from 'toad-cache'
import type { Backend } from '../call/backend.js'
import type { Caller } from '../call/caller.js'
import type { Identify } from '../http/exchange.js'
import { andThen } from '../protocol/attempt.js'
import { SESSION_HEADER } from '../protocol/messages.js'
import type { Serve } from './serve-exchange.js'

/** A factory may wait for something that comes only once the app is ready. */
const BOOT_PATIENCE_MS = 2000
const MAX_REMEMBERED = 10_000

/**
 * The name by which a cluster tells this server from others on the same Redis. All instances must
 * agree on it, so it is the name that the server has with no request. A factory that needs one may
 * name each caller's server differently. So it is asked for each, and if it does, there is no name.
 */
export class ServerName {
  value: string | undefined
  isFixed = false
  #varies = false
  readonly #asked = new FifoMap<true>(MAX_REMEMBERED)

  constructor (private readonly backend: Backend) {}

  async learnAtBoot (): Promise<void> {
    const patience = new AbortController()
    const giveUp = sleep(BOOT_PATIENCE_MS, undefined, patience)
    this.value = await Promise.race([this.backend.nameFor(), giveUp]).catch(() => undefined)
    this.isFixed = this.value !== undefined
    patience.abort()
  }

  learnFromSessions (serve: Serve): Serve {
    return (exchange) => {
      const id = String(exchange.request.headers[SESSION_HEADER] ?? '').slice(0, 36)
      return andThen(this.#learnFrom(exchange, id), () => serve(exchange))
    }
  }

  /** A modern call uses the cluster only after it has asked whose it is. */
  learnFromOwners (identify: Identify): Identify {
    return (exchange) => andThen(identify(exchange), (identity) => {
      const key = identity.owner && JSON.stringify(identity)
      return andThen(this.#learnFrom(exchange, key), () => identity)
    })
  }

  /**
   * Comes before the cluster is used for a caller, and makes a promise only if it must. Requests
   * with the same `key`, unless that is empty, are taken to get servers of the same name.
   */
  #learnFrom (caller: Caller, key: string): Promise<void> | undefined {
    if (this.isFixed || this.#varies || this.#asked.get(key)) return undefined
    return this.backend.nameFor(caller).then((name) => this.#note(name, key))
  }

  #note (name: string | undefined, key: string): void {
    this.#varies ||= name === undefined || name !== (this.value ?? name)
    this.value = this.#varies ? undefined : name
    if (key !== '') this.#asked.set(key, true)
  }
}
