// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/logging#log-levels

import { invalidParams } from './params.js'

/** From the least severe to the most. */
export const LOG_LEVELS: readonly unknown[] =
  ['debug', 'info', 'notice', 'warning', 'error', 'critical', 'alert', 'emergency']

export function checkLogLevel (level: unknown, field: string): void {
  if (LOG_LEVELS.includes(level)) return
  throw invalidParams(`${field} must be one of ${LOG_LEVELS.join(', ')}`)
}
