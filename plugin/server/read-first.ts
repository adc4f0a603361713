import { setImmediate } from 'node:timers'
import type { preHandlerHookHandler } from 'fastify'

/** Larger bodies gain little by waiting, and would all be in memory at once, parsed. */
const MAX_WAITING_BYTES = 4096

/**
 * Lets Node read every socket that is ready before any of their requests is answered. A busy server
 * then reads in one run and writes in another, which takes less CPU than switching for each
 * request. Each has an immediate of its own, which keeps its async context.
 */
export const afterOtherReads: preHandlerHookHandler = (request, _reply, done) => {
  if ((request.mcpRawBody as Buffer).length > MAX_WAITING_BYTES) done()
  else setImmediate(done)
}
