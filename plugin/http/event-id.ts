// An event's id is `<kind>.<pending>.<stream>.<number>`. For a call's stream the kind is `pending`,
// and the second part lists the requests that are still unanswered. So when the log is lost, as
// with the instance that held it, any instance can fail those calls at once. Official clients would
// otherwise wait out their timeout.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#resumability-and-redelivery
import type { RequestId } from '../../types/classify.js'
import { isRequestId } from '../protocol/messages.js'

/** The id comes back in a header, and proxies limit those. */
const MAX_PENDING_BYTES = 1536

export interface EventPosition {
  stream: string
  number: number
  /** The unanswered requests of a call's stream. A GET stream has no such list. */
  pending: RequestId[] | undefined
}

/** Ids that are too long are left out. Their stream can still be resumed while its log lasts. */
export function listable (ids: RequestId[]): RequestId[] {
  return Buffer.byteLength(JSON.stringify(ids)) > MAX_PENDING_BYTES ? [] : ids
}

export function formatEventId ({ stream, number, pending }: EventPosition): string {
  const list = pending ? Buffer.from(JSON.stringify(pending)).toString('base64url') : ''
  return `${pending ? 'pending' : 'standing'}.${list}.${stream}.${number}`
}

export function parseEventId (eventId: string | undefined): EventPosition | undefined {
  const [kind, encoded = '', stream = '', number] = eventId?.split('.') ?? []
  if (kind === 'standing') return { stream, number: Number(number), pending: undefined }
  if (kind !== 'pending') return undefined
  try {
    const ids = JSON.parse(Buffer.from(encoded, 'base64url').toString()) as unknown[]
    return { stream, number: Number(number), pending: ids.filter(isRequestId) }
  } catch {
    return undefined
  }
}
