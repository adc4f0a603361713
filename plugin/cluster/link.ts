import type { FastifyBaseLogger } from 'fastify'
import fastq, { type queueAsPromised } from 'fastq'
import type { Redis } from 'ioredis'
import { withDeadline } from './deadline.js'
import { DISCONNECTED, FaultLog } from './fault-log.js'
import { SESSION_SCRIPTS } from './session-scripts.js'
import { TASK_SCRIPTS } from './task-scripts.js'

const SCRIPTS = { ...SESSION_SCRIPTS, ...TASK_SCRIPTS }

export type Script = keyof typeof SCRIPTS
export type ScriptArguments = Array<string | number>
export type ScriptedRedis = Redis & Record<Script, (...args: ScriptArguments) => Promise<unknown>>

/** How a primary answers once a failover has made it a replica. */
const NOT_PRIMARY = /\b(READONLY|MASTERDOWN)\b/

interface User { channels: string[], onMessage (text: string): void, onClose (): void }

const linksByClient = new WeakMap<Redis, Set<RedisLink>>()

/** The two connections to Redis that all endpoints on one client share. */
export class RedisLink {
  readonly commands: ScriptedRedis
  readonly subscriber: ScriptedRedis
  readonly faults: FaultLog
  // A connection answers in order, so every other command waits behind this many large ones.
  // Reads and writes are apart, so that polls hold up no result.
  readonly largeReads = inTurns(2)
  readonly largeWrites = inTurns(2)
  /** The endpoints, by their prefix. */
  readonly users = new Map<string, User>()
  #firstAttempt: Promise<unknown> | undefined

  /**
   * Two apps in one process may serve the same prefix. They get separate links, since Redis counts
   * a connection as one subscriber, and instances are counted that way.
   */
  static for (client: Redis, prefix: string, timeout: number, log: FastifyBaseLogger): RedisLink {
    const links = linksByClient.get(client) ?? new Set()
    linksByClient.set(client, links)
    const link = [...links].find((other) => other.timeout === timeout && !other.users.has(prefix))
    return link ?? new RedisLink(client, timeout, log, links)
  }

  private constructor (
    client: Redis,
    private readonly timeout: number,
    log: FastifyBaseLogger,
    private readonly siblings: Set<RedisLink>
  ) {
    siblings.add(this)
    this.faults = new FaultLog(log)
    this.commands = this.#duplicate(client)
    this.subscriber = this.#duplicate(client)
    this.subscriber.on('message', (channel, text) => {
      this.users.forEach((user) => user.channels.includes(channel) && user.onMessage(text))
    })
  }

  /** The connections close with their last user. */
  leave (prefix: string): void {
    this.users.delete(prefix)
    if (this.users.size > 0) return
    this.siblings.delete(this)
    this.commands.disconnect()
    this.subscriber.disconnect()
  }

  /** Resolves after the first attempt to connect, whatever came of it. */
  async start (): Promise<void> {
    this.#firstAttempt ??= Promise.allSettled([this.commands, this.subscriber]
      .map((connection) => withDeadline(connection.connect(), this.timeout)))
    await this.#firstAttempt
  }

  /**
   * Waits for the reply to a command that was just sent on `connection`. While earlier replies
   * still arrive, Redis is working through our own backlog, which is no outage.
   */
  async reply<Result> (connection: Redis, command: Promise<Result>): Promise<Result> {
    try {
      return await withDeadline(command, this.timeout, () => connection.stream?.bytesRead)
    } catch (error) {
      // ioredis then blames its own options, and has reported the real cause as an event.
      if (!isOpen(connection)) throw DISCONNECTED
      if (NOT_PRIMARY.test(String(error))) {
        this.faults.outage(error)
        this.reconnect()
      }
      throw error
    }
  }

  /** Looks the primary up again. The subscriber goes along, though a replica would keep it. */
  reconnect (): void {
    for (const connection of [this.commands, this.subscriber]) {
      // With Sentinel, ioredis gives up for good if it is disconnected while it connects.
      if (isOpen(connection)) connection.disconnect(true)
    }
  }

  /** A copy has the address and credentials of the user's client, and little of its behaviour. */
  #duplicate (client: Redis): ScriptedRedis {
    const { timeout } = this
    const connection = client.duplicate({
      lazyConnect: true,
      // No command may be queued or resent, because a late PUBLISH would run a call twice.
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      reconnectOnError: null,
      maxRetriesPerRequest: 0,
      autoResubscribe: false,
      enableAutoPipelining: false,
      stringNumbers: false,
      commandTimeout: undefined,
      socketTimeout: 5 * timeout,
      retryStrategy: () => timeout / 2,
      sentinelRetryStrategy: () => timeout / 2,
      // Without a limit, one frozen Sentinel would keep ioredis from asking the others.
      sentinelCommandTimeout: timeout,
      // The old primary takes writes for a while after a failover, which would split the instances.
      failoverDetector: true,
      role: 'master',
      scripts: Object.fromEntries(Object.entries(SCRIPTS).map(([name, lua]) => [name, { lua }]))
    })
    connection.on('error', (error) => this.faults.outage(error))
    connection.on('close', () => this.users.forEach((user) => user.onClose()))
    return connection as ScriptedRedis
  }
}

/** A queue that runs only so many jobs at a time. */
export function inTurns (atOnce: number): queueAsPromised<() => Promise<unknown>, unknown> {
  return fastq.promise((job) => job(), atOnce)
}

/** Sends a command for each item, a few hundred at a time, so that others get between them. */
export async function inBatches<It> (items: It[], send: (item: It) => unknown): Promise<void> {
  while (items.length > 0) await Promise.all(items.splice(0, 200).map(send))
}

function isOpen ({ status, stream }: Redis): boolean {
  return status === 'ready' && stream.writable
}
