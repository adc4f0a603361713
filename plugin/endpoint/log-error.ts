import { inspect } from 'node:util'
import type { FastifyBaseLogger } from 'fastify'

/**
 * Logs whatever someone's code has thrown. Pino's serializer writes to the error and reads its
 * getters, so it throws on a frozen one, and that would end the process from inside a `catch`.
 */
export function logError (
  log: FastifyBaseLogger, error: unknown, message: string, fields?: object
): void {
  try {
    log.error({ ...fields, err: error }, message)
  } catch {
    log.error({ ...fields, err: describe(error) }, message)
  }
}

function describe (error: unknown): string {
  try {
    return inspect(error)
  } catch {
    return 'a value that cannot be read'
  }
}
