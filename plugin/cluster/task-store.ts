import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { SMALL_MESSAGE } from '../limits/limits.js'
import { takeRoom } from '../limits/unsent.js'
import { digest } from '../protocol/digest.js'
import type { Identity } from '../call/caller.js'
import { isFinal, openTaskOf, type TaskRecord, type TaskState } from '../tasks/record.js'
import type { Caps, Creation, Found, NewTask, StoreListener, TaskStore } from '../tasks/store.js'
import type { RedisConnections } from './connections.js'
import type { Heartbeat } from './heartbeat.js'
import type { ScriptArguments } from './link.js'
import { type PlainPayload, FORMAT } from './messages.js'
import { scopeOf } from './records.js'
import type { TaskScript } from './task-scripts.js'

const RESTORES_AT_ONCE = 200
const MAX_WAITING_READS = 1000
/**
 * How many timeouts a runner may need to return after an outage. It gives up a connection that
 * hangs after five. Sessions wait less, but a client can begin a session again.
 */
const TIMEOUTS_TO_RETURN = 8
const NO_CAPS: Caps = { max: Infinity, maxPerOwner: Infinity }

type ReadReply = [
  hasLease: number, version?: string, runnerHasLease?: number, size?: number,
  revision?: string, view?: string, state?: string
]

function unavailable (): Refused {
  const cause = 'The task store cannot be reached, or is still recovering. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

function busy (): Refused {
  const cause = 'The server has no room to read this task now. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}

/** The task records in Redis. */
export class RedisTaskStore implements TaskStore {
  readonly recheckMs: number

  constructor (
    private readonly redis: RedisConnections,
    private readonly heartbeat: Heartbeat,
    private readonly listener: StoreListener
  ) {
    this.recheckMs = 2 * redis.timeout
  }

  async create (task: NewTask, caps: Caps): Promise<Creation> {
    this.#refuseIfDown()
    return this.#create(task, caps)
  }

  async read (id: string, access?: Identity): Promise<Found | undefined> {
    const { heartbeat } = this
    const whose = access ? [digest(access.owner), ...scopeOf(access), this.redis.server] : []
    const [hasLease, version, runnerHasLease, , ...fields] = await this.#fetch(id, whose)
    const record = toRecord(...fields)
    const isUp = hasLease === 1 && heartbeat.isUp
    const upFor = performance.now() - heartbeat.upSince
    const areRunnersBack = isUp && upFor >= TIMEOUTS_TO_RETURN * this.redis.timeout
    // A failed task stays failed. So only its lease decides on a runner, and not its subscription,
    // which it loses in the shortest outage.
    if (record !== undefined) return { record, isRunnerGone: areRunnersBack && !runnerHasLease }
    // Just after an outage a runner may be about to write the record again. One of a later format
    // is still served by a later release.
    const isSure = heartbeat.hasHadOutage ? areRunnersBack : isUp
    if (!isSure || Number(version) > 1) throw unavailable()
    return undefined
  }

  async replace (id: string, record: TaskRecord): Promise<boolean> {
    const { id: from, peerChannel } = this.redis
    const news: PlainPayload = { v: FORMAT, from, letters: [{ type: 'task', task: id }] }
    const write = async (): Promise<number> => {
      this.#refuseIfDown()
      const args = [record.revision - 1, peerChannel, JSON.stringify(news), ...fieldsOf(record)]
      return this.#run('replaceTask', id, [], args)
    }
    return await (isLarge(record) ? this.redis.link.largeWrites.run(write) : write()) === 1
  }

  hasRoom (): boolean {
    return true
  }

  async recover (mayHaveLostData: boolean): Promise<void> {
    this.listener.onGap()
    const running = mayHaveLostData ? this.listener.running() : []
    while (running.length > 0) {
      const batch = running.splice(0, RESTORES_AT_ONCE)
      await Promise.all(batch.map((task) => this.#create(task, NO_CAPS)))
    }
  }

  #create ({ id, access, record, expiresAt }: NewTask, caps: Caps): Promise<Creation> {
    const [pathParams, tenant] = scopeOf(access) as [string, string]
    const { server, fixedServer } = this.redis
    const all = fixedServer === '' ? 'tasks' : `tasks@${fixedServer}`
    const counts = [all, `${all}:${digest(JSON.stringify([access.tenant, access.owner]))}`]
    const now = Date.now()
    return this.#run('createTask', id, counts, [
      id, now, Math.max(expiresAt - now, 1),
      ...[caps.max, caps.maxPerOwner].map((cap) => cap === Infinity ? -1 : cap),
      'owner', digest(access.owner), 'params', pathParams, 'tenant', tenant,
      ...server === '' ? [] : ['server', server], ...fieldsOf(record)
    ])
  }

  /** A small record takes one command. A large one is asked for again, once there is room. */
  async #fetch (id: string, whose: string[], maxSize = SMALL_MESSAGE): Promise<ReadReply> {
    const read = async (): Promise<ReadReply> => {
      this.#refuseIfDown()
      return this.#run('readTask', id, [], [maxSize, ...whose])
    }
    const reply = await (maxSize > SMALL_MESSAGE ? this.#inRoom(maxSize, read) : read())
    const [, , , size = 0] = reply
    return size > maxSize ? this.#fetch(id, whose, size) : reply
  }

  async #inRoom (bytes: number, read: () => Promise<ReadReply>): Promise<ReadReply> {
    const { largeReads } = this.redis.link
    if (largeReads.waiting >= MAX_WAITING_READS) throw busy()
    return largeReads.run(async () => {
      const release = await takeRoom(bytes)
      return read().finally(release)
    })
  }

  #refuseIfDown (): void {
    if (!this.heartbeat.isUp) throw unavailable()
  }

  async #run<Result> (
    script: TaskScript, id: string, moreKeys: string[], args: ScriptArguments
  ): Promise<Result> {
    const { redis } = this
    const keys = ['lease:', `task:${id}`, ...moreKeys].map((name) => redis.prefix + name)
    try {
      const reply = await redis.command((commands) => commands[script](...keys, redis.id, ...args))
      return reply as Result
    } catch (error) {
      redis.link.faults.commandFailed(error)
      throw unavailable()
    }
  }
}

function isLarge ({ view }: TaskRecord): boolean {
  return view.length > SMALL_MESSAGE
}

function fieldsOf (record: TaskRecord): ScriptArguments {
  const { revision, view, state } = record
  const size = isLarge(record) ? ['size', Buffer.byteLength(view)] : []
  return ['revision', revision, 'task', view, 'state', JSON.stringify(state), ...size]
}

/** A corrupt record counts as none. The view of a finished task may be large, and is not parsed. */
function toRecord (revision?: string, view?: string, json?: string): TaskRecord | undefined {
  if (!view?.endsWith('}') || !/^[1-9]\d{0,14}$/.test(String(revision))) return undefined
  try {
    const state = JSON.parse(String(json)) as TaskState
    const record = { revision: Number(revision), view, state }
    if (!isFinal(record)) openTaskOf(record)
    return record
  } catch {
    return undefined
  }
}
