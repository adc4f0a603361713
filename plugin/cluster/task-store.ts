import type { Identity } from '../call/caller.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { SMALL_MESSAGE } from '../limits/limits.js'
import { digest } from '../protocol/digest.js'
import { isFinal, openTaskOf, type TaskRecord, type TaskState } from '../tasks/record.js'
import type { Caps, Creation, Found, NewTask, StoreListener, TaskStore } from '../tasks/store.js'
import { type RedisConnections, unavailable } from './connections.js'
import type { Heartbeat } from './heartbeat.js'
import { inBatches, type Script, type ScriptArguments } from './link.js'
import { payloadOf } from './pubsub.js'
import { digestsOf } from './records.js'

const MAX_WAITING_READS = 1000
/**
 * How many timeouts a runner may need to return after an outage. It gives up a connection that
 * hangs after five. Sessions wait less, but a client can begin a session again.
 */
const TIMEOUTS_TO_RETURN = 8
const NO_CAPS: Caps = { max: Infinity, maxPerOwner: Infinity }

/** It ends early if there is no such record, or `too-large` stands in place of the version. */
type ReadReply = [
  hasLease: number, version?: string, runnerHasLease?: number,
  revision?: string, view?: string, state?: string
]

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
    this.heartbeat.epochOrRefuse('task')
    return this.#create(task, caps)
  }

  async read (id: string, access?: Identity): Promise<Found | undefined> {
    const { heartbeat } = this
    const [hasLease, version, runnerHasLease, ...fields] = await this.#fetch(id, access)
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
    if (!isSure || Number(version) > 1) throw unavailable('task')
    return undefined
  }

  async replace (id: string, record: TaskRecord): Promise<boolean> {
    const { id: from, peerChannel, link } = this.redis
    const news = payloadOf(from, { type: 'task', task: id })
    const write = (): Promise<number> =>
      this.#run('replaceTask', id, record.revision - 1, peerChannel, news, ...fieldsOf(record))
    return await (record.view.length > SMALL_MESSAGE ? link.largeWrites.push(write) : write()) === 1
  }

  hasRoom (): boolean {
    return true
  }

  async recover (mayHaveLostData: boolean): Promise<void> {
    this.listener.onGap()
    if (mayHaveLostData) await inBatches(this.listener.running(), (it) => this.#create(it, NO_CAPS))
  }

  #create ({ id, access, record, expiresAt }: NewTask, caps: Caps): Promise<Creation> {
    const { redis } = this
    const [owner, pathParams, tenant] = digestsOf(access)
    const all = redis.fixedServer === '' ? 'tasks' : `tasks@${redis.fixedServer}`
    const ofOwner = `${all}:${digest(JSON.stringify([access.tenant, access.owner]))}`
    const now = Date.now()
    return redis.run<Creation>('createTask', [`task:${id}`, all, ofOwner],
      id, now, Math.max(expiresAt - now, 1),
      ...[caps.max, caps.maxPerOwner].map((cap) => cap === Infinity ? -1 : cap),
      'owner', owner, 'params', pathParams, 'tenant', tenant, ...fieldsOf(record)
    ).catch((error) => redis.refuse(error, 'task'))
  }

  /** A small record takes one command. A large one is asked for again, in its turn. */
  async #fetch (id: string, access: Identity | undefined): Promise<ReadReply> {
    const read = (maxSize: number): Promise<ReadReply> =>
      this.#run('readTask', id, maxSize, ...access ? digestsOf(access) : [])
    const reply = await read(SMALL_MESSAGE)
    if (reply[1] !== 'too-large') return reply
    const { largeReads } = this.redis.link
    if (largeReads.length() < MAX_WAITING_READS) {
      return largeReads.push(() => read(Number.MAX_SAFE_INTEGER)) as Promise<ReadReply>
    }
    const cause = 'The server has no room to read this task now. Try again.'
    throw new Refused(refusal('cluster-unavailable', cause))
  }

  async #run<Result> (script: Script, id: string, ...args: ScriptArguments): Promise<Result> {
    this.heartbeat.epochOrRefuse('task')
    return this.redis.run<Result>(script, [`task:${id}`], ...args)
      .catch((error) => this.redis.refuse(error, 'task'))
  }
}

function fieldsOf ({ revision, view, state }: TaskRecord): ScriptArguments {
  return ['revision', revision, 'task', view, 'state', JSON.stringify(state)]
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
