import { createECDH } from 'node:crypto'
import type { FastifyBaseLogger } from 'fastify'
import type { Redis } from 'ioredis'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { digest } from '../protocol/digest.js'
import type { NameOfServer } from '../sessions/cluster.js'
import { RedisLink, type Script, type ScriptArguments, type ScriptedRedis } from './link.js'

export function unavailable (store: 'session' | 'task' = 'session'): Refused {
  const cause = `The ${store} store cannot be reached, or is still recovering. Try again.`
  return new Refused(refusal('cluster-unavailable', cause))
}

/** One endpoint's use of the shared connections to Redis, and the names that it has there. */
export class RedisConnections {
  /** The private half never leaves the process. */
  readonly keyPair = createECDH('prime256v1')
  /** Names this instance in records, its lease and its inbox. To know it is to know its key. */
  readonly id = this.keyPair.generateKeys('base64url', 'compressed')
  readonly link: RedisLink
  /** Reaches every instance. */
  readonly peerChannel: string
  readonly inboxPrefix: string
  readonly channels: string[]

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
    const start = `${client.options.keyPrefix}${prefix}db${client.options.db}:`
    this.peerChannel = `${start}peers`
    this.inboxPrefix = `${start}inbox:`
    this.channels = [this.inboxPrefix + this.id, this.peerChannel]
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

  listen (verb: 'subscribe' | 'unsubscribe'): Promise<unknown> {
    const { subscriber } = this.link
    return this.link.reply(subscriber, subscriber[verb](...this.channels))
  }

  /** Sends a command, which must be answered within the timeout. */
  command<Result> (send: (commands: ScriptedRedis) => Promise<Result>): Promise<Result> {
    const { commands } = this.link
    return this.link.reply(commands, send(commands))
  }

  /** Runs a script, with the first key and the first three arguments that all of them take. */
  run<Result> (script: Script, names: string[], ...args: ScriptArguments): Promise<Result> {
    const keys = ['lease:', ...names].map((name) => this.prefix + name)
    const all = [keys.length, ...keys, this.id, this.inboxPrefix, this.server, ...args]
    return this.command((commands) => commands[script](...all) as Promise<Result>)
  }

  /** https://redis.io/commands/info/ */
  async info (): Promise<Record<string, string>> {
    const text = await this.command((commands) => commands.info())
    return Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2)))
  }

  /** Logs why a request's work in Redis failed, and throws the refusal that its client gets. */
  readonly refuse = (error: unknown, store?: 'task'): never => {
    this.link.faults.commandFailed(error)
    throw unavailable(store)
  }
}
