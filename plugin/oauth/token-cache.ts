import type { McpAuth } from '../../types/endpoint.js'
import { hasExpired } from './claims.js'

/** The tokens' total length, since their sizes vary widely. It fits some 10,000 usual ones. */
const MAX_CHARACTERS = 8 * 1024 * 1024
/** How long a token is trusted after its key may have been withdrawn, and how long it is held. */
const LIFETIME = 60_000

/**
 * Tokens whose signature has been checked, which costs more than a whole small call. It is emptied
 * at once when it is old or full: that costs each caller one more check, and needs no bookkeeping.
 */
export class TokenCache {
  readonly #entries = new Map<string, McpAuth>()
  #characters = 0
  #timer: NodeJS.Timeout | undefined

  get (token: string): McpAuth | undefined {
    const auth = this.#entries.get(token)
    if (auth === undefined || !hasExpired(auth.expiresAt)) return auth
    this.#entries.delete(token)
    return undefined
  }

  add (auth: McpAuth): void {
    if (this.#characters + auth.token.length > MAX_CHARACTERS) this.#clear()
    // Requests share the entry, so a handler that changed a claim would change it for the next.
    freezeDeeply(auth.claims)
    this.#entries.set(auth.token, auth)
    this.#characters += auth.token.length
    this.#timer ??= setTimeout(() => this.#clear(), LIFETIME).unref()
  }

  #clear (): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#entries.clear()
    this.#characters = 0
  }
}

function freezeDeeply (value: unknown): void {
  if (typeof value !== 'object' || value === null) return
  Object.values(Object.freeze(value)).forEach(freezeDeeply)
}
