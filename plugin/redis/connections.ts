import { randomUUID } from 'node:crypto'
import type { FastifyBaseLogger } from 'fastify'
import type { Redis } from 'ioredis'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { type Script, SCRIPTS } from './scripts.js'

export type ScriptArguments = Array<string | number>
type ScriptedRedis = Redis & Record<Script, (...args: ScriptArguments) => Promise<unknown>>

export function unavailable (): Refused {
  const cause = 'The session store cannot be reached, or is still recovering. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

/** One instance's two connections to Redis, and the names that it uses there. */
export class RedisConnections {
  /** Names this instance in session records, in its lease and in its inbox channel. */
  readonly id = randomUUID()
  readonly commands: ScriptedRedis
  readonly subscriber: Redis
  readonly eventChannel: string
  readonly #inboxPrefix: string

  constructor (
    client: Redis,
    private readonly prefix: string,
    readonly timeout: number,
    readonly log: FastifyBaseLogger
  ) {
    // The copies take their address and credentials from the user's client. They must not queue or
    // resend commands, because a late PUBLISH would run a call twice.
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
    this.commands = duplicate() as ScriptedRedis
    this.subscriber = duplicate()
    // Redis shares channels between its databases, and ioredis applies `keyPrefix` only to keys.
    // So both go into the name, to keep unrelated apps apart.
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

  /** Runs a script, with the keys and the first two arguments that all of them take. */
  async run<Result> (script: Script, sessionId: string, ...args: ScriptArguments): Promise<Result> {
    const keys = [`${this.prefix}lease:`, `${this.prefix}session:${sessionId}`]
    return await this.commands[script](...keys, this.id, this.#inboxPrefix, ...args) as Result
  }

  disconnect (): void {
    this.commands.disconnect()
    this.subscriber.disconnect()
  }
}
