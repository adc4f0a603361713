import { setImmediate as nextTurn } from 'node:timers/promises'
import type { FastifyBaseLogger } from 'fastify'
import { logError } from '../../endpoint/log-error.js'

type Send<Args extends unknown[]> = (...args: Args) => Promise<void>

/** Handlers send notifications without awaiting them, or from functions that nobody awaits. */
export function neverRejecting<Args extends unknown[]> (
  send: Send<Args>, server: { transport?: unknown }, log: FastifyBaseLogger
): Send<Args> {
  return (...args) => Promise.resolve(send(...args)).catch((error: unknown) => {
    // Once the server has closed, the notification has simply come too late.
    if (server.transport !== undefined) logError(log, error, 'MCP notification was not sent')
    // A loop that awaits nothing else must not keep the event loop to itself.
    return nextTurn()
  })
}
