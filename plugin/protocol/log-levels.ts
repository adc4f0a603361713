// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/logging#log-levels

import { type JsonObject, objectOrEmpty } from './json.js'
import { LOG_LEVEL_KEY } from './meta.js'
import { invalidParams } from './params.js'

/** From the least severe to the most. */
const LOG_LEVELS: readonly unknown[] =
  ['debug', 'info', 'notice', 'warning', 'error', 'critical', 'alert', 'emergency']

export function checkLogLevel (level: unknown, field: string): void {
  if (LOG_LEVELS.includes(level)) return
  throw invalidParams(`${field} must be one of ${LOG_LEVELS.join(', ')}`)
}

/** Whether a client that has asked for `wanted`, if for any level, gets a message of `level`. */
export function wantsLevel (wanted: unknown, level: unknown): boolean {
  const lowest = LOG_LEVELS.indexOf(wanted)
  return lowest !== -1 && LOG_LEVELS.indexOf(level) >= lowest
}

/** Throws if a modern request names a level that does not exist. */
export function checkRequestedLevel ({ _meta }: JsonObject): void {
  const level = objectOrEmpty(_meta)[LOG_LEVEL_KEY] ?? undefined
  if (level !== undefined) checkLogLevel(level, `params/_meta/${LOG_LEVEL_KEY}`)
}
