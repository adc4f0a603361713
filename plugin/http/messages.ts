import type { FastifyRequest } from 'fastify'
import type { LegSettings } from '../call/caller.js'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { NOT_A_MESSAGE } from '../endpoint/gates.js'
import { rejectIfRounded } from '../endpoint/integers.js'
import { Refused } from '../endpoint/refuse.js'
import { objectOrEmpty, quote } from '../protocol/json.js'
import { kindOf, requestIds } from '../protocol/messages.js'
import { parseEventId } from './event-id.js'

/** https://modelcontextprotocol.io/specification/2025-03-26/basic#batching */
const BATCH_REVISION = '2025-03-26'

/** Throws a refusal unless a POST holds a JSON-RPC message, or a batch that may be served. */
export function checkMessages (
  request: FastifyRequest, leg: LegSettings, batchesInAnyRevision = false
): void {
  const { body } = request
  if (!Array.isArray(body)) return checkMessage(body)
  for (const message of body) checkMessage(message)

  const { mcpVersion } = request
  // A batch that names no revision counts as one of 2025-03-26, and has passed no version gate.
  const isAllowed = mcpVersion === null
    ? leg.versions[leg.era].includes(BATCH_REVISION)
    : mcpVersion === BATCH_REVISION || batchesInAnyRevision
  if (!isAllowed) {
    const rule = leg.versions[leg.era].includes(BATCH_REVISION)
      ? `Only revision ${BATCH_REVISION} has batches.`
      : `Only revision ${BATCH_REVISION} has batches, and the versions option leaves it out.`
    throw new Refused(refusal('batch-not-allowed', `${rule} Send one message in each POST.`))
  }

  const repeated = requestIds(body).find((id, index, ids) => ids.indexOf(id) !== index)
  if (repeated !== undefined) {
    const cause = `A request with the id ${quote(String(repeated))} is still in flight in this ` +
      'batch, so their responses could not be told apart.'
    throw new Refused(refusal('duplicate-id', cause))
  }
}

function checkMessage (message: unknown): void {
  if (kindOf(message) === 'invalid') throw new Refused(refusal('invalid-message', NOT_A_MESSAGE))
  dropNullProgressToken(message)
  rejectIfRounded(objectOrEmpty(message))
}

/**
 * Some clients write `null` for a field that they leave unset. Such a request asks for no progress,
 * but the SDK would refuse it as malformed.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/progress
 */
function dropNullProgressToken (message: unknown): void {
  const meta = objectOrEmpty(objectOrEmpty(objectOrEmpty(message).params)._meta)
  if (meta.progressToken === null) delete meta.progressToken
}

export function lastEventIdOf ({ headers }: FastifyRequest): string | undefined {
  return headerValue(headers['last-event-id']) ?? undefined
}

/** Whether a request asks for a stream that stays open until its client leaves. */
export function asksForStandingStream (request: FastifyRequest, { era }: LegSettings): boolean {
  if (era === 'modern') {
    const { method } = objectOrEmpty(request.body)
    return method === 'subscriptions/listen' || method === 'events/stream'
  }
  return request.method === 'GET' && parseEventId(lastEventIdOf(request))?.pending === undefined
}
