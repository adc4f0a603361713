// A call whose client is on one instance and whose handler runs on another. The messages of one
// call have its request id in their type, which is unique within its POST.

import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Refusal } from '../../types/classify.js'
import type { Call, Handler } from '../call/call.js'
import { Cancelled, type ErrorFields, RequestError } from '../call/errors.js'
import type { Notification, Question, Recipient } from '../call/recipient.js'
import type { Result } from '../call/result.js'
import { Refused } from '../endpoint/refuse.js'
import type { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { Channel } from './cluster.js'

/** Notifications that are not awaited are dropped while this many characters wait for the peer. */
const MAX_UNSENT = 8 * 2 ** 20

interface Failure { refusal?: Refusal, cancelled?: string, error?: ErrorFields, status?: number }

/** How a call ended. `thrown` is a copy of the real error. */
export interface Reply { result?: Result, failure?: Failure, thrown?: JsonObject }

export function typeFor (kind: string, { message }: Call): string {
  return `${kind}:${JSON.stringify(message.id)}`
}

/** Where the client is: passes on what the handler sends, and tells it of an abort. */
export function lendClient (channel: Channel, call: Call): void {
  channel.on(typeFor('notify', call), (sent: Notification) => call.notify(sent))
  channel.on(typeFor('ask', call), (sent: Question) => replyFor(call, () => call.ask(sent)))
  call.onAbort((reason) => channel.send(typeFor('abort', call), toFailure(call.mask(reason))))
}

/** Where the handler is: runs it for a call whose client is at the other end. */
export function runForPeer (channel: Channel, call: Call, handler: Handler): Promise<Reply> {
  call.recipient = clientAtPeer(channel, call)
  channel.on(typeFor('abort', call), (failure: Failure) => call.abort(fromFailure(failure)))
  channel.onClose((reason) => call.abort(reason))
  return replyFor(call, handler).finally(() => call.end())
}

function clientAtPeer (channel: Channel, call: Call): Recipient {
  return {
    async notify ({ method, params }) {
      if (call.isOver || channel.backlog.size > MAX_UNSENT) return nextTurn()
      // It rejects when the channel closes, which aborts the call.
      await channel.request(typeFor('notify', call), { method, params }).catch(() => {})
    },
    async ask ({ method, params }) {
      return resultOf(await channel.request<Reply>(typeFor('ask', call), { method, params }))
    }
  }
}

/** An error is masked and logged where it was thrown. */
export async function replyFor (call: Call, handler: Handler): Promise<Reply> {
  try {
    const result = await call.unlessAborted<Result>(handler(call))
    return { result, thrown: copyOf(call.error) }
  } catch (error) {
    return { failure: toFailure(call.mask(error)), thrown: copyOf(call.error) }
  }
}

export function resultOf ({ result, failure, thrown }: Reply, call?: Call): JsonObject {
  if (call !== undefined) takeThrown(call, thrown)
  if (failure !== undefined) throw fromFailure(failure)
  return result as JsonObject
}

export function takeThrown (call: Call, thrown: JsonObject | undefined): void {
  if (thrown !== undefined) call.error ??= Object.assign(new Error(), thrown)
}

/** An error cannot travel, so another instance gets a copy of its plain fields. */
export function copyOf (error: unknown): JsonObject | undefined {
  if (error === undefined) return undefined
  try {
    const { name, message = error, stack, code, statusCode } = objectOrEmpty(error)
    const fields = { name, message: String(message), stack, code, statusCode }
    return JSON.parse(JSON.stringify(fields)) as JsonObject
  } catch {
    return { message: 'A value that cannot be read' }
  }
}

function toFailure (error: JsonRpcError | Refused): Failure {
  if (error instanceof Refused) return { refusal: error.refusal }
  if (error instanceof Cancelled) return { cancelled: error.reason }
  const { code, message, data, status } = error as RequestError
  return { error: { code, message, data }, status }
}

function fromFailure ({ refusal, cancelled, error, status = 200 }: Failure): Error {
  if (refusal !== undefined) return new Refused(refusal)
  return error === undefined ? new Cancelled(cancelled as string) : new RequestError(error, status)
}
