import type { FastifyBaseLogger } from 'fastify'

/** What a command gets while there is no connection. It says nothing about why. */
export const DISCONNECTED = new Error('The connection to Redis is not open.')

/** A cause that has not come up for this long counts as a new fault. */
const FORGET_MS = 60_000

/** Logs each cause of a fault once, however many commands, retries and endpoints run into it. */
export class FaultLog {
  readonly #lastSeen = new Map<string, number>()
  #isUp = false
  #hasWarnedOfEviction = false

  constructor (private readonly log: FastifyBaseLogger) {}

  /** For a fault that stops all session requests. */
  outage (error: unknown): void {
    const err = this.#ifNew(error)
    if (this.#isUp) this.log.warn({ err }, 'MCP cluster lost Redis')
    else if (err) this.log.warn({ err }, 'MCP cluster cannot use Redis. Session requests get 503.')
    this.#isUp = false
  }

  commandFailed (error: unknown): void {
    const err = this.#ifNew(error)
    if (err) this.log.warn({ err }, 'MCP cluster command failed')
  }

  recovered (): void {
    if (this.#isUp) return
    this.#isUp = true
    this.#lastSeen.clear()
    this.log.info('MCP cluster reached Redis')
  }

  mayEvict (policy: string): void {
    if (this.#hasWarnedOfEviction) return
    this.#hasWarnedOfEviction = true
    this.log.warn(`Redis has maxmemory-policy ${policy}, so it may evict the records and leases ` +
      'of MCP sessions. Set it to noeviction.')
  }

  #ifNew (error: unknown): Error | undefined {
    const { message, code } = error as NodeJS.ErrnoException
    // Redis appends the script and line to an error, which would make one cause look like several.
    const cause = code ?? message.replace(/ script: .*/s, '')
    const now = performance.now()
    const isKnown = error === DISCONNECTED
      ? this.#lastSeen.size > 0
      : now - (this.#lastSeen.get(cause) ?? -Infinity) < FORGET_MS
    this.#lastSeen.set(cause, now)
    // An error of ioredis lists its command's arguments, with passwords and relayed tokens.
    return isKnown ? undefined : Object.assign(new Error(message), { code })
  }
}
