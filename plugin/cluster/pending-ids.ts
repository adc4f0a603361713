import { randomUUID } from 'node:crypto'
import { requestIds } from '../protocol/messages.js'
import type { ResponseFrame, ResponseSink } from '../http/sink.js'
import type { Caller } from '../sessions/caller.js'
import { pendingPrefix } from '../sessions/event-id.js'

/**
 * A home of release 0.1 leaves event ids to the instance with the client. They name no log, but
 * without them a client whose connection breaks would not come back to learn that its calls failed.
 */
export function withPendingIds ({ sent, sink }: Caller): ResponseSink {
  let pending = requestIds(sent.body)
  if (pending.length === 0) return sink
  const put = (frame: ResponseFrame): void => {
    if (frame.type === 'message') pending = pending.filter((id) => id !== frame.id)
    else if (frame.type !== 'open') return sink.put(frame)
    const prefix = pendingPrefix(pending)
    sink.put({ ...frame, eventId: prefix && `${prefix}.${randomUUID().slice(0, 8)}` })
  }
  return { put, drained: sink.drained.bind(sink), onDrop: sink.onDrop.bind(sink) }
}
