// What the code that does a task's work says at its end, as the ending of the task's record.

import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, objectOrEmpty } from '../protocol/json.js'
import { isProtocolError } from '../protocol/sdk-errors.js'
import { type Ending, failure } from './record.js'

const ERROR_FIELDS = ['code', 'message', 'data']

export function completion (result: unknown): Ending {
  if (!isObject(result)) throw new Error('A task\'s result must be an object.')
  return { status: 'completed', json: JSON.stringify({ ...result, resultType: 'complete' }) }
}

/** Throws any error but a JSON-RPC one, since its text may hold secrets. */
export function publicFailure (error: unknown): Ending {
  const { code, message, data } = objectOrEmpty(error)
  const isWellFormed = Number.isSafeInteger(code) && typeof message === 'string'
  if (!isWellFormed || !isMeantForClient(error as object)) throw error
  return failure(message, code as number, data)
}

/** A number as its `code` proves nothing: the errors of MongoDB and gRPC have one too. */
function isMeantForClient (error: object): boolean {
  if (error instanceof JsonRpcError) return true
  if (error instanceof Error) return isProtocolError(error)
  const isLiteral = Object.getPrototypeOf(error) === Object.prototype
  return isLiteral && Object.keys(error).every((field) => ERROR_FIELDS.includes(field))
}

/** The ending itself, or a failure if its result is too large to keep. */
export function withinLimits (
  ending: Ending, maxSize: number, store: { hasRoom (json: string): boolean }
): Ending {
  const { json = '' } = ending
  const bytes = Buffer.byteLength(json)
  const size = `The task has run, but its result of ${bytes} bytes`
  if (bytes > maxSize) return failure(`${size} is over tasks.maxResultSize (${maxSize}).`)
  if (store.hasRoom(json)) return ending
  return failure(`${size} does not fit into the server's memory. See limits.taskResultBytes.`)
}
