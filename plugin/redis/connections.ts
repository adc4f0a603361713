import { randomUUID } from 'node:crypto'
import type { FastifyBaseLogger } from 'fastify'
import type { Redis } from 'ioredis'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { type Script, SCRIPTS } from './scripts.js'

type Scripted = Redis & Record<Script, (...args: Array<string | number>) => Promise<unknown>>

export function unavailable (): Refused {
  return new Refused(refusal('cluster-unavailable', 'The session store cannot be reached, or is still recovering. Try again.'))
}

/** One instance's two connections to Redis, and the names that it uses there. */
export class RedisConnections {
  readonly id = randomUUID()
  readonly commands: Scripted
  readonly subscriber: Redis
  readonly eventChannel: string
  readonly #inboxPrefix: string

  constructor (client: Redis, private readonly prefix: string, readonly timeout: number, readonly log: FastifyBaseLogger) {
    // The user's client is the pattern. These must not queue or resend: a late PUBLISH would run a call twice.
    const duplicate = (): Redis => client.duplicate({
      lazyConnect: true,
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      autoResubscribe: false,
      enableAutoPipelining: false,
      maxRetriesPerRequest: 0,
      commandTimeout: timeout,
      socketTimeout: 5 * timeout,
      retryStrategy: () => timeout / 2,
      scripts: SCRIPTS
    }).on('error', (error) => log.debug({ err: error }, 'MCP cluster connection failed'))
    this.commands = duplicate() as Scripted
    this.subscriber = duplicate()
    // Channels know neither databases nor ioredis's key prefix.
    const channels = `${client.options.keyPrefix}${prefix}db${client.options.db}:`
    this.eventChannel = `${channels}events`
    this.#inboxPrefix = `${channels}inbox:`
  }

  get leaseKey (): string {
    return `${this.prefix}lease:${this.id}`
  }

  inboxOf (instance: string): string {
    return this.#inboxPrefix + instance
  }

  async run<Result> (script: Script, sessionId: string, ...args: Array<string | number>): Promise<Result> {
    const { prefix } = this
    return await this.commands[script](`${prefix}lease:`, `${prefix}session:${sessionId}`, this.id, this.#inboxPrefix, ...args) as Result
  }

  disconnect (): void {
    this.commands.disconnect()
    this.subscriber.disconnect()
  }
}
