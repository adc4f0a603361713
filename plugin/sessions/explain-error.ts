import { logError } from '../endpoint/log-error.js'
import { INTERNAL_MESSAGE } from '../protocol/codes.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { LegSettings } from './engine.js'

/**
 * Logs an error that a handler threw, and returns what the client may read of it. `fields` go on
 * the log line.
 */
export function explainError (
  error: unknown, { exposeErrors, log }: Pick<LegSettings, 'exposeErrors' | 'log'>, fields?: object
): string {
  logError(log, error, 'MCP handler failed', fields)
  try {
    const { expose, message } = objectOrEmpty(error)
    if (!exposeErrors && expose !== true) return INTERNAL_MESSAGE
    return typeof message === 'string' ? message : String(error)
  } catch {
    // Anything can be thrown, also a value whose getters or `toString` throw in turn.
    return INTERNAL_MESSAGE
  }
}

/** A tool's failure as a result, which the model sees and can act on. */
export function toolFailure (text: string): JsonObject {
  return { content: [{ type: 'text', text }], isError: true }
}
