// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md#task-status-notifications

import { whenRoomFor } from '../limits/unsent.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { invalidParams } from '../protocol/params.js'
import { declaresTasks, needsTasks } from '../protocol/tasks.js'
import type { ResponseSink } from '../http/sink.js'
import type { Caller } from '../sessions/caller.js'
import type { LegSettings } from '../sessions/engine.js'
import type { Ledger } from './ledger.js'
import { isFinal } from './record.js'
import type { Read, Watcher } from './watchers.js'

const MAX_IDS = 100
/** The wait before a task that found no room is read again. */
const RETRY_MS = 1000

/** Those of the `taskIds` in a `subscriptions/listen` that are its caller's. */
export async function tasksToFollow (
  ledger: Ledger, params: JsonObject, leg: LegSettings, caller: Caller
): Promise<string[]> {
  if (!declaresTasks(params)) throw needsTasks()
  const { taskIds } = objectOrEmpty(params.notifications)
  const isList = Array.isArray(taskIds) && taskIds.every((id) => typeof id === 'string')
  if (!isList || taskIds.length > MAX_IDS) {
    throw invalidParams(`params/notifications/taskIds must be a list of at most ${MAX_IDS} strings`)
  }
  const { owner, tenant, pathParams } = await leg.accessOf(caller)
  // Only the SDK can name its principal. With no owner, nothing else guards a task that has one.
  const access = { owner, tenant, pathParams, ignoresPrincipal: owner !== '' }
  const own: string[] = []
  for (const id of new Set(taskIds)) if (await ledger.read(id, access)) own.push(id)
  return own
}

/** Sends a listen stream each of its tasks as it is now, and again whenever it has changed. */
export class Following implements Watcher {
  readonly isEager = true
  /** The revision that was sent last, of each task that can still change. */
  readonly #sent = new Map<string, number>()
  /** A slow reader gets only the latest state of these, and no record waits here for it. */
  readonly #changed = new Set<string>()
  #isSending = false

  /** Takes the `_meta` of its notifications as JSON. */
  constructor (
    private readonly ledger: Ledger,
    ids: string[],
    private readonly sink: ResponseSink,
    private readonly meta: string
  ) {
    for (const id of ids) {
      this.#sent.set(id, 0)
      ledger.watchers.add(id, this)
      this.see(id, undefined)
    }
  }

  see (id: string, record: Read): void {
    if (record?.revision === this.#sent.get(id)) return
    this.#changed.add(id)
    if (!this.#isSending) this.#sendChanged()
  }

  stop (): void {
    for (const id of this.#sent.keys()) this.#forget(id)
  }

  async #sendChanged (): Promise<void> {
    this.#isSending = true
    for (const id of this.#changed) {
      this.#changed.delete(id)
      try {
        await this.#sendWhenRoom(id, await this.ledger.read(id))
      } catch {
        // The store has logged its fault, and shows this task again once it can be read.
      }
      await this.sink.drained()
    }
    this.#isSending = false
  }

  #sendWhenRoom (id: string, record: Read): Promise<void> {
    return new Promise((resolve) => {
      whenRoomFor(record, () => resolve(this.#send(id, record)), () => {
        if (this.#sent.has(id)) this.#changed.add(id)
        setTimeout(resolve, RETRY_MS).unref()
      })
    })
  }

  #send (id: string, record: Read): void {
    const sent = this.#sent.get(id)
    if (sent === undefined || record === undefined) return this.#forget(id)
    if (record.revision === sent) return
    const params = `${record.view.slice(0, -1)},"_meta":${this.meta}}`
    const json = `{"jsonrpc":"2.0","method":"notifications/tasks","params":${params}}`
    this.#sent.set(id, record.revision)
    if (isFinal(record)) this.#forget(id)
    this.sink.put({ type: 'message', json })
  }

  #forget (id: string): void {
    this.#sent.delete(id)
    this.#changed.delete(id)
    this.ledger.watchers.delete(id, this)
  }
}
