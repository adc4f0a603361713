// What a client may read of an error. Only a `JsonRpcError` and a `Refused` are meant for it.

import type { FastifyBaseLogger } from 'fastify'
import { refusal } from '../classify/refusal.js'
import { logError } from '../endpoint/log-error.js'
import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_MESSAGE } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../protocol/json.js'
import { isProtocolError } from '../protocol/sdk-errors.js'

/** Why a call stops when nobody wants its result any more. */
export class Cancelled extends JsonRpcError {
  /** Only a caller that takes JSON gets this error, since a JSON body cannot simply end. */
  constructor (readonly reason: string) {
    super(-32800, 'The client cancelled this request.')
  }
}

/** An error that comes before any handler has run, for which the modern era has an HTTP status. */
export class RequestError extends JsonRpcError {
  constructor ({ code, message, data }: ErrorFields, readonly status: number) {
    super(code, message, data)
  }
}

export type ErrorFields = Pick<JsonRpcError, 'code' | 'message' | 'data'>

export function interrupted (cause: string): Refused {
  const consequence = 'The call may have run in part or in full, and was not repeated.'
  return new Refused(refusal('call-interrupted', `${cause} ${consequence}`))
}

/** Why a call stops when its session ends. Its client gets an error, but nothing has failed. */
export class SessionEnded extends Refused {
  constructor () {
    super(interrupted('The session has ended.').refusal)
  }
}

/** Whether hooks are told `cancelled`, and of no error. */
export function isCancellation (error: unknown): boolean {
  return error instanceof Cancelled || error instanceof SessionEnded
}

export const SHUTTING_DOWN =
  'The server is shutting down, and did not run this request. Send it again.'

/** A hook or a middleware serves any backend, so it may throw the SDK's error class too. */
export function fromAppCode (error: unknown): unknown {
  if (!isProtocolError(error) || error.name !== 'ProtocolError') return error
  const { code, message, data } = objectOrEmpty(error)
  return new JsonRpcError(code as number, message as string, data)
}

/** For an error outside any handler, as in a factory or an option's function. */
export function asRefused (error: unknown, log: FastifyBaseLogger): Refused {
  if (error instanceof Refused) return error
  logError(log, error, 'MCP request failed')
  return new Refused(refusal('internal-error', INTERNAL_MESSAGE))
}

/** Logs an error that a handler threw, and returns what the client may read of it. */
export function explainError (
  error: unknown, settings: { exposeErrors: boolean, log: FastifyBaseLogger }, logFields?: object
): string {
  logError(settings.log, error, 'MCP handler failed', logFields)
  try {
    const { expose, message } = objectOrEmpty(error)
    if (!settings.exposeErrors && expose !== true) return INTERNAL_MESSAGE
    return typeof message === 'string' ? message : String(error)
  } catch {
    // Anything can be thrown, also a value whose getters or `toString` throw in turn.
    return INTERNAL_MESSAGE
  }
}
