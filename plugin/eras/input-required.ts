// A handler may ask in the modern era's way, by returning `input_required`. On a session or in a
// task no client retries, so this does what a modern client would: it answers, and calls again.

import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import type { Call, Handler } from '../call/call.js'
import type { Question, Recipient } from '../call/recipient.js'
import { fieldsOf, type Result } from '../call/result.js'
import { Refused } from '../endpoint/refuse.js'
import { andThen } from '../protocol/attempt.js'
import { INTERNAL_ERROR, INVALID_REQUEST } from '../protocol/codes.js'
import { METHODS_THAT_MAY_ASK, missingCapability } from '../protocol/input-requests.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { clip, isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** A handler that still wants input after so many answers is in a loop. */
const MAX_ROUNDS = 25
/** With no question, a handler says that it is not ready yet. It runs again after this pause. */
const PAUSE_MS = 250

/** Throws if this call cannot be answered with this `input_required` result. */
export function checkInputRequired (result: JsonObject, call: Call): void {
  const requests = Object.values(objectOrEmpty(result.inputRequests)).map(objectOrEmpty)
  if (!METHODS_THAT_MAY_ASK.includes(call.method)) {
    throw new Error(`Only ${METHODS_THAT_MAY_ASK.join(', ')} can answer with input_required.`)
  }
  if (requests.length === 0 && typeof result.requestState !== 'string') {
    throw new Error('input_required needs inputRequests or requestState.')
  }
  checkCanAsk(requests, call)
}

export function checkCanAsk (questions: Array<Partial<Question>>, { settings }: Call): void {
  if (settings.capabilities === undefined) {
    throw new JsonRpcError(INVALID_REQUEST, 'This request needs more input, which this server ' +
      'can ask for only in protocol revision 2026-07-28 and later. To ask older clients, it ' +
      'needs the "sessions" option.')
  }
  const missing = missingCapability(questions, settings.capabilities)
  if (missing !== undefined) throw missing
}

/** Asks for a handler that is written for the modern era, where a client has no way to fail. */
export async function askAsModern (call: Call, question: Question): Promise<JsonObject> {
  try {
    return await call.ask(question)
  } catch (error) {
    if (call.abortReason !== undefined || call.isOver || error instanceof Refused) throw error
    // A question that the client could not show is one that the user has not answered.
    if (question.method === 'elicitation/create') return { action: 'cancel' }
    const cause = clip((error as Error).message)
    throw new JsonRpcError(INTERNAL_ERROR, `The client did not fulfil ${question.method}: ${cause}`)
  }
}

/** Runs `handler` until it gives a final result. It may say "not yet" for `patience` ms. */
export function untilComplete (
  call: Call, handler: Handler, patience: number
): Result | Promise<Result> {
  const sent = snapshotOf(call.params)
  if (objectOrEmpty(call.params._meta).progressToken !== undefined && call.era === 'handshake') {
    call.recipient = withGrowingProgress(call.recipient)
  }
  return andThen(handler(call), (result) => fieldsOf(result).resultType === 'input_required'
    ? retry(call, handler, fieldsOf(result), sent, Date.now() + patience)
    : result)
}

async function retry (
  call: Call, handler: Handler, first: JsonObject, sent: unknown, deadline: number
): Promise<Result> {
  const json = typeof sent === 'string' ? sent : JSON.stringify(sent)
  let result = first
  let rounds = 0
  while (result.resultType === 'input_required') {
    const requests = Object.entries(objectOrEmpty(result.inputRequests))
    let inputResponses: JsonObject | undefined
    if (requests.length === 0) {
      if (Date.now() >= deadline) throw new JsonRpcError(INTERNAL_ERROR, 'The call stayed unready.')
      await sleep(PAUSE_MS)
    } else if (++rounds > MAX_ROUNDS) {
      throw new JsonRpcError(INTERNAL_ERROR, `The call asked for input ${MAX_ROUNDS} times.`)
    } else {
      inputResponses = await askAll(call, requests)
    }
    if (call.abortReason !== undefined) throw call.abortReason
    const params = { ...JSON.parse(json), inputResponses, requestState: result.requestState }
    const again = call.fork(params)
    result = fieldsOf(await again.unlessAborted(handler(again)))
  }
  return result
}

async function askAll (call: Call, requests: Array<[string, unknown]>): Promise<JsonObject> {
  const answers = requests.map(async ([key, request]) => {
    const { method, params } = request as Question
    return [key, await askAsModern(call, { method, params, key })] as const
  })
  try {
    return Object.fromEntries(await Promise.all(answers))
  } catch (error) {
    // This withdraws the other questions.
    call.abort(error as Error)
    throw error
  }
}

/** Progress must grow, but a run after a question repeats its steps under the same token. */
function withGrowingProgress (recipient: Recipient): Recipient {
  let highest = -Infinity
  return {
    ask: (question) => recipient.ask(question),
    notify (notification) {
      if (notification.method === 'notifications/progress') {
        const progress = Number(notification.params?.progress)
        if (progress <= highest) return nextTurn()
        highest = progress
      }
      return recipient.notify(notification)
    }
  }
}

/**
 * A handler may change its arguments, and its next run must get them as they were sent. Most calls
 * have a few plain values, which are far cheaper to copy than to serialize.
 */
function snapshotOf (params: JsonObject): JsonObject | string {
  const copy = { ...params }
  for (const key in copy) {
    const field = copy[key]
    if (!(field instanceof Object)) continue
    const isFlat = isObject(field) && !Object.values(field).some((it) => it instanceof Object)
    if (!isFlat) return JSON.stringify(params)
    copy[key] = { ...field }
  }
  return copy
}
