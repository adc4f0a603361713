// When an instance dies under a call's stream, official clients wait out their timeout, unless the stream's events had ids.
// Then they ask to resume it, of any instance. So in a cluster an event's id lists the calls still unanswered,
// and a request to resume gets an error for each.
import { randomUUID } from 'node:crypto'
import type { RequestId } from '../../types/classify.js'
import type { Answer, EventFields } from '../answer/answer.js'
import { interrupted } from '../answer/sink.js'
import { errorResponse, isRequestId } from '../protocol/messages.js'

const PREFIX = 'pending.'
/** The id comes back in a header. */
const MAX_LENGTH = 2048

export const pendingCallsField: EventFields = (pending) => {
  const ids = Buffer.from(JSON.stringify([...pending])).toString('base64url')
  return ids.length > MAX_LENGTH ? '' : `id: ${PREFIX}${ids}.${randomUUID().slice(0, 8)}\n`
}

/** Answers a GET that asks to resume a call's stream, and says whether it was one. */
export function failLostCalls (answer: Answer): boolean {
  const ids = pendingIn(String(answer.reply.request.headers['last-event-id']))
  if (ids === undefined) return false
  // 204 tells a client of server-sent events not to come back.
  answer.put(ids.length === 0 ? { type: 'whole', status: 204, headers: {}, text: '' } : { type: 'open' })
  const { code, message } = interrupted('The connection for this call was lost.').body.error
  for (const id of ids) answer.put({ type: 'message', id, json: JSON.stringify(errorResponse(id, code, message)) })
  return true
}

function pendingIn (eventId: string): RequestId[] | undefined {
  if (!eventId.startsWith(PREFIX)) return undefined
  try {
    return (JSON.parse(Buffer.from(eventId.split('.')[1] as string, 'base64url').toString()) as unknown[]).filter(isRequestId)
  } catch {
    return undefined
  }
}
