import type { FastifyBaseLogger } from 'fastify'
import type { Redis } from 'ioredis'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { digest } from '../protocol/digest.js'
import type { NameOfServer } from '../sessions/cluster.js'
import { KeyPair } from './key-pair.js'
import { RedisLink, type ScriptArguments, type ScriptedRedis } from './link.js'
import type { Script } from './scripts.js'

export function unavailable (): Refused {
  const cause = 'The session store cannot be reached, or is still recovering. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

/** One endpoint's use of the shared connections to Redis, and the names that it has there. */
export class RedisConnections {
  readonly keyPair = new KeyPair()
  /** Names this instance in session records, in its lease and in its inbox channel. */
  readonly id = this.keyPair.id
  readonly link: RedisLink
  /** Reaches every instance. */
  readonly peerChannel: string
  readonly #inboxPrefix: string
  readonly #channels: string[]

  constructor (
    client: Redis,
    readonly prefix: string,
    readonly timeout: number,
    readonly log: FastifyBaseLogger,
    private readonly serverName?: NameOfServer
  ) {
    this.link = RedisLink.for(client, prefix, timeout, log)
    // Redis shares channels between its databases, and ioredis applies `keyPrefix` only to keys.
    // So both go into the name, to keep unrelated apps apart.
    const channels = `${client.options.keyPrefix}${prefix}db${client.options.db}:`
    this.peerChannel = `${channels}peers`
    this.#inboxPrefix = `${channels}inbox:`
    this.#channels = [this.inboxOf(this.id), this.peerChannel]
  }

  /** The digest of the server's name, for records. It is empty if the server has none. */
  get server (): string {
    const name = this.serverName?.value
    return name === undefined ? '' : digest(name)
  }

  /** The same for what belongs to no request, and so may concern a server of any caller. */
  get fixedServer (): string {
    return this.serverName?.isFixed === true ? this.server : ''
  }

  /** Whether a broadcast concerns this server. One with no name concerns all. */
  isOurs ({ server }: { server?: string }): boolean {
    return !server || this.fixedServer === '' || server === this.fixedServer
  }

  get leaseKey (): string {
    return `${this.prefix}lease:${this.id}`
  }

  inboxOf (instance: string): string {
    return this.#inboxPrefix + instance
  }

  join (onMessage: (text: string) => void, onClose: () => void): void {
    this.link.join(this.prefix, onClose)
    for (const channel of this.#channels) this.link.receivers.set(channel, onMessage)
  }

  leave (): void {
    for (const channel of this.#channels) this.link.receivers.delete(channel)
    this.link.leave(this.prefix)
  }

  subscribe (): Promise<unknown> {
    const { subscriber } = this.link
    return this.link.reply(subscriber, subscriber.subscribe(...this.#channels))
  }

  unsubscribe (): Promise<unknown> {
    const { subscriber } = this.link
    return this.link.reply(subscriber, subscriber.unsubscribe(...this.#channels))
  }

  /** Sends a command, which must be answered within the timeout. */
  command<Result> (send: (commands: ScriptedRedis) => Promise<Result>): Promise<Result> {
    const { commands } = this.link
    return this.link.reply(commands, send(commands))
  }

  /** Runs a script, with the keys and the first three arguments that all of them take. */
  run<Result> (script: Script, sessionId: string, ...args: ScriptArguments): Promise<Result> {
    const keys = [`${this.prefix}lease:`, `${this.prefix}session:${sessionId}`]
    const all = [...keys, this.id, this.#inboxPrefix, this.server, ...args]
    return this.command((commands) => commands[script](...all) as Promise<Result>)
  }

  /** Logs why a request's work in Redis failed, and throws the refusal that its client gets. */
  readonly refuse = (error: unknown): never => {
    this.link.faults.commandFailed(error)
    throw unavailable()
  }
}
