// A task's states, and the steps between them. A record never changes: each step makes the next.
// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md#task-status

import { INTERNAL_ERROR } from '../protocol/codes.js'
import { clip, type JsonObject } from '../protocol/json.js'

const MAX_MESSAGE = 1000

type FinalStatus = 'completed' | 'failed' | 'cancelled'

/** What the server knows of a task beyond what it shows. It is part of the record's format. */
export interface TaskState {
  readonly status: 'working' | 'input_required' | FinalStatus
  /** The `maxResultSize` of the server that made it, which a worker has no other way to know. */
  readonly maxSize: number
  /** A digest of the SDK's principal, if that has bound the task to one. */
  readonly principal?: string
  /** Digests of the rights of the token that made it, which any other token must have too. */
  readonly rights?: readonly string[]
  /** Whether it no longer depends on the instance that made it. */
  readonly isHandedOff?: boolean
  /** By the key of an open question, the schema that its answer's content must fit. */
  readonly forms?: JsonObject
  /** By the key of a question, the answers that the runner has not taken yet. */
  readonly answers?: JsonObject
}

export interface TaskRecord {
  /** Rises with each step, so that a store can tell that a writer has missed one. */
  readonly revision: number
  /** The task as `tasks/get` shows it, in JSON. */
  readonly view: string
  readonly state: TaskState
}

/** The fields of a view, for a task that has not ended. */
export interface OpenTask {
  taskId: string
  statusMessage?: string
  createdAt: string
  ttlMs: number
  pollIntervalMs?: number
  inputRequests?: Record<string, JsonObject>
}

export interface Ending {
  status: FinalStatus
  statusMessage?: string
  /** The result or the error. */
  json?: string
}

export function firstRecord (task: OpenTask, state: Omit<TaskState, 'status'>): TaskRecord {
  const view = JSON.stringify({ ...task, status: 'working', lastUpdatedAt: task.createdAt })
  return { revision: 1, view, state: { ...state, status: 'working' } }
}

export function isFinal ({ state: { status } }: TaskRecord): boolean {
  return status !== 'working' && status !== 'input_required'
}

export function openTaskOf ({ view }: TaskRecord): OpenTask {
  return JSON.parse(view) as OpenTask
}

/** A step that does not end the task. It is `input_required` as long as a question is open. */
export function continued (
  record: TaskRecord, task: OpenTask, state: Partial<TaskState>
): TaskRecord {
  const isAsking = Object.keys(task.inputRequests ?? {}).length > 0
  const shown = isAsking ? task : { ...task, inputRequests: undefined }
  const status = isAsking ? 'input_required' : 'working'
  return next(record, shown, { ...record.state, ...state, status })
}

export function ended (record: TaskRecord, { status, statusMessage, json }: Ending): TaskRecord {
  const { maxSize, principal, rights } = record.state
  const task = { ...openTaskOf(record), statusMessage, inputRequests: undefined }
  const last = next(record, task, { status, maxSize, principal, rights })
  if (json === undefined) return last
  const field = status === 'completed' ? 'result' : 'error'
  return { ...last, view: `${last.view.slice(0, -1)},"${field}":${json}}` }
}

export function failure (message: string, code = INTERNAL_ERROR, data?: unknown): Ending {
  return { status: 'failed', statusMessage: message, json: JSON.stringify({ code, message, data }) }
}

/** For work that the server has lost or stopped. */
export function interruption (cause: string): Ending {
  return failure(`${cause} The task may have run in part or in full, and was not repeated.`)
}

function next ({ revision }: TaskRecord, task: OpenTask, state: TaskState): TaskRecord {
  const statusMessage = task.statusMessage && clip(task.statusMessage, MAX_MESSAGE)
  const lastUpdatedAt = new Date().toISOString()
  const view = JSON.stringify({ ...task, status: state.status, statusMessage, lastUpdatedAt })
  return { revision: revision + 1, view, state }
}
