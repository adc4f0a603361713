import { validateHeaderName, validateHeaderValue } from 'node:http'
import { type Reason, refusal } from '../classify/refusal.js'
import { answerIfRounded, hasRoundedInteger } from '../endpoint/integers.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { messagesOf, type RpcRequest } from '../protocol/messages.js'
import { ASSUMED_REVISION } from '../protocol/revisions.js'
import { END, type MessageFrame } from '../http/sink.js'
import { errorFrame } from '../sessions/call.js'
import type { LegSettings } from '../sessions/engine.js'
import { explainError } from '../sessions/explain-error.js'
import type { CallWatch } from './call-watch.js'
import type { HttpCaller, Serve } from './handler.js'
import type { Hooks } from './hooks.js'
import type { WatchedCall } from './watched-call.js'

/** The statuses with which a hook refuses a whole POST. */
const REASON_BY_STATUS = new Map<unknown, Reason>([
  [401, 'call-unauthorized'], [403, 'call-forbidden'], [429, 'call-rate-limited']
])

/** Runs the `preCall` hooks for every call of a POST, and then `serve`. */
export function serveAfterPreCall (
  watch: CallWatch, hooks: Hooks, serve: Serve, from = 0
): Promise<void> | undefined {
  const { calls, caller } = watch
  // A client may leave, or a shutdown may answer it, while a hook is waiting.
  for (let index = from; index < calls.length && caller.sink.isOpen; index++) {
    const call = calls[index] as WatchedCall
    try {
      const pending = hooks.preCall(call)
      if (pending === undefined) continue
      return pending
        .catch((error: unknown) => refuseCall(watch, call, error))
        .then(() => serveAfterPreCall(watch, hooks, serve, index + 1))
    } catch (error) {
      refuseCall(watch, call, error)
    }
  }
  if (caller.sink.isOpen) return serve(caller)
}

/**
 * The other members of a batch go on without those that were refused. This comes last, since a
 * response that holds an error can no longer be a scope challenge.
 */
export function withoutRefusedCalls (leg: LegSettings, serve: Serve): Serve {
  return (caller) => {
    let refusals = caller.watcher?.refusals
    for (const message of messagesOf(caller.sent.body)) {
      if (!hasRoundedInteger(message) || refusals?.has(message)) continue
      (refusals ??= new Map()).set(message, roundedFrame(message as RpcRequest, caller, leg))
    }
    if (refusals === undefined) return serve(caller)
    sendRefusals(caller, refusals)
    if (caller.sink.isOpen) return serve(caller)
  }
}

function roundedFrame (
  message: RpcRequest, { request }: HttpCaller, { era }: LegSettings
): MessageFrame {
  const { id } = message
  try {
    const failure = answerIfRounded(message, request.mcpVersion ?? ASSUMED_REVISION)
    const result = era === 'modern' ? { ...failure, resultType: 'complete' } : failure
    return { type: 'message', id, json: JSON.stringify({ jsonrpc: '2.0', id, result }) }
  } catch (error) {
    return errorFrame(id, error as JsonRpcError, era)
  }
}

function sendRefusals ({ sink, sent }: HttpCaller, refusals: Map<unknown, MessageFrame>): void {
  for (const frame of refusals.values()) sink.put(frame)
  const others = messagesOf(sent.body).filter((member) => !refusals.has(member))
  if (others.length === 0) sink.put(END)
  else sent.body = others
}

function refuseCall (watch: CallWatch, call: WatchedCall, error: unknown): void {
  const { caller: { sink, log }, leg } = watch
  const { statusCode, headers, message } = objectOrEmpty(error)
  const reason = REASON_BY_STATUS.get(statusCode)
  if (reason !== undefined) {
    sink.reply.headers(checkHeaders(objectOrEmpty(headers)))
    watch.error = error
    const cause = typeof message === 'string' && message !== '' ? message : 'The call was refused.'
    return sink.put({ type: 'refusal', refusal: refusal(reason, cause) })
  }

  const shown = isProtocolError(error)
    ? error
    : new JsonRpcError(INTERNAL_ERROR, explainError(error, { exposeErrors: leg.exposeErrors, log }))
  // Once the response holds an error, a later member of a batch could no longer set its status.
  watch.refusals ??= new Map()
  watch.refusals.set(call.message, errorFrame(call.message.id, shown, leg.era))
  watch.end(call, 'refused', error)
}

/** A hook serves either engine, so it may throw the error class of either. */
function isProtocolError (error: unknown): error is JsonRpcError {
  return error instanceof JsonRpcError || objectOrEmpty(error).name === 'ProtocolError'
}

/** A hook may have put a client's text there, and Node would throw only once it writes. */
function checkHeaders (headers: JsonObject): Record<string, string> {
  for (const [name, value] of Object.entries(headers)) {
    validateHeaderName(name)
    validateHeaderValue(name, value as string)
  }
  return headers as Record<string, string>
}
