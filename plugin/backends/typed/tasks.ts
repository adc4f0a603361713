// Tools that run as tasks, and the methods by which a client follows them.
// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md

import { setTimeout as sleep } from 'node:timers/promises'
import { INTERNAL_ERROR, INVALID_PARAMS } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { invalidParams, stringAt } from '../../protocol/params.js'
import { declaresTasks, needsTasks } from '../../protocol/tasks.js'
import type { SessionAccess } from '../../sessions/cluster.js'
import type { TaskRun } from '../../tasks/run.js'
import { type Tasks, tasksOf } from '../../tasks/tasks.js'
import { andThen } from '../../protocol/attempt.js'
import type { HandlerContext } from './context.js'
import { errorForEra } from './errors.js'
import { checkInputRequired } from './input-required.js'
import { checked } from './form.js'
import { FixedResult } from './results.js'
import { TaskContext } from './task-context.js'

const POLL_INTERVAL_MS = 1000
/** The wait before a handler runs again that has returned `input_required` with no question. */
const RETRY_MS = 250

/** Runs a tool's handler, and checks its result. */
type Work = (context: HandlerContext) => unknown
type TaskMethod = (tasks: Tasks, id: string, access: SessionAccess, params: JsonObject) => unknown

/** Whether this call of a tool becomes a task. Throws if it must and cannot. */
export function becomesTask (mode: true | 'required', { era, params }: HandlerContext): boolean {
  if (era === 'modern' && declaresTasks(params)) return true
  if (mode === 'required') throw needsTasks()
  return false
}

/** Makes the task, and gives the call's result while `work` goes on. */
export async function startTask (context: HandlerContext, work: Work): Promise<FixedResult> {
  const { call, clientCapabilities } = context
  const request = { pollIntervalMs: POLL_INTERVAL_MS, clientCapabilities }
  const { task, run } = await tasksOf(call).create(call, request)
  // The response goes out first, even if the handler begins with long work that never yields.
  setImmediate(() => runToEnd(context, run, work))
  return new FixedResult({ ...task, resultType: 'task' })
}

async function runToEnd (first: HandlerContext, run: TaskRun, work: Work): Promise<void> {
  const answers = new Map<string, Promise<JsonObject>>()
  let context = new TaskContext(first.call, run, answers, first)
  try {
    while (!run.signal.aborted) {
      const result = await work(context) as JsonObject
      if (result.resultType !== 'input_required') return await run.complete(result)
      checkInputRequired(result, context)
      const requests = objectOrEmpty(result.inputRequests)
      const inputResponses = Object.keys(requests).length === 0
        ? await sleep(RETRY_MS, undefined)
        : await run.requireInput(requests)
      const requestState = result.requestState as string | undefined
      context = new TaskContext(first.call, run, answers, { inputResponses, requestState })
    }
  } catch (thrown) {
    const error = errorForEra('modern', thrown)
    if (error instanceof JsonRpcError) await run.fail(error)
    else await run.fail({ code: INTERNAL_ERROR, message: context.explain(error) })
  }
}

export const TASK_METHODS = new Map([
  ['tasks/get', taskMethod((tasks, id, access) =>
    andThen(tasks.ledger.read(id, access), (record) => record && new FixedResult(record.view)))],
  ['tasks/cancel', taskMethod(async (tasks, id, access) => await tasks.cancel(id, access) && {})],
  ['tasks/update', taskMethod(async (tasks, id, access, { inputResponses }) => {
    if (!isObject(inputResponses)) throw invalidParams('params/inputResponses must be object')
    return await tasks.answer(id, access, inputResponses, checked) && {}
  })]
])

/** `serve` gives no result if the caller has no such task. */
function taskMethod (serve: TaskMethod): Work {
  return ({ call, params }) => {
    if (!declaresTasks(params)) throw needsTasks()
    const id = stringAt('taskId', params.taskId)
    return andThen(call.leg.accessOf(call.caller), (access) =>
      andThen(serve(tasksOf(call), id, access, params), orNotFound))
  }
}

function orNotFound (result: unknown): unknown {
  if (result) return result
  throw new JsonRpcError(INVALID_PARAMS, 'Task not found. It is unknown, or has expired.')
}
