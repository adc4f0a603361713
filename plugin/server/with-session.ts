import { setTimeout as sleep } from 'node:timers/promises'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { isInitialize, isRequest } from '../protocol/messages.js'
import { acceptsEventStream } from '../http/event-stream.js'
import { END, interrupted } from '../http/sink.js'
import type { ResponseWriter } from '../http/writer.js'
import { SESSION_HEADER } from '../sessions/caller.js'
import type { SessionAccess } from '../sessions/cluster.js'
import { parseEventId } from '../sessions/event-id.js'
import type { Sessions } from '../sessions/sessions.js'
import type { HttpCaller, Serve } from './handler.js'
import { accessOf } from './identity.js'
import { lastEventIdOf } from './messages.js'

/** How long a GET stream waits before it looks for its session's new home. */
const REATTACH_MS = 250

const MISSING_ID = 'The Mcp-Session-Id header is missing. Send initialize first, and repeat the ' +
  'id from its answer.'
/** Its clients begin with a GET, and wait for an `endpoint` event. */
const OLD_TRANSPORT = ' The HTTP+SSE transport of 2024 is not served here: use Streamable HTTP.'

/** Serves the POST, GET and DELETE of a handshake leg with sessions. */
export function serveWithSession (sessions: Sessions): Serve {
  return (caller) => {
    const { request, sent, sink } = caller
    const id = headerValue(request.headers[SESSION_HEADER])
    const access = accessOf(caller)
    sent.isResumable = acceptsEventStream(request)
    const session = id !== null && sent.method === 'POST' ? sessions.atHand(id, access) : undefined
    if (session === undefined) return findAndServe(id, access, caller)
    const pending = session.deliver(caller)
    if (pending !== undefined) return pending.then(() => sink.put(END))
    sink.put(END)
  }

  async function findAndServe (
    id: string | null, access: SessionAccess, caller: HttpCaller
  ): Promise<void> {
    const { sent, sink } = caller
    if (id === null) {
      await begin(sessions, access, caller)
    } else {
      const serve = (): Promise<void> => sessions.serve(id, access, caller)
      // A session runs a call even if its client leaves during the look-up, so hooks must wait too.
      caller.watcher?.retain()
      try {
        await (sent.method === 'GET' ? serveGet(serve, caller) : serve())
      } finally {
        caller.watcher?.release()
      }
    }
    sink.put(END)
  }
}

function begin (sessions: Sessions, access: SessionAccess, caller: HttpCaller): Promise<void> {
  const { method, body } = caller.sent
  if (isRequest(body) && isInitialize(body)) return sessions.begin(access, caller)
  const cause = method === 'GET' ? MISSING_ID + OLD_TRANSPORT : MISSING_ID
  throw new Refused(refusal('missing-session', cause))
}

function serveGet (serve: () => Promise<void>, caller: HttpCaller): Promise<void> {
  const { request, sent, sink } = caller
  sent.resumeAfter = sink.lastEventId = lastEventIdOf(request)
  const pending = parseEventId(sent.resumeAfter)?.pending
  if (pending === undefined) return followSession(serve, caller)
  sink.pending = pending
  return resumeCalls(serve, sink)
}

/**
 * Official clients give up on a GET stream after two tries. So one that is open stays open while
 * its session moves or the cluster recovers.
 */
async function followSession (serve: () => Promise<void>, caller: HttpCaller): Promise<void> {
  const { sent, sink } = caller
  while (sink.isOpen) {
    try {
      return await serve()
    } catch (error) {
      if (!isTransient(error) || !sink.isStreaming) throw error
      sent.resumeAfter = sink.lastEventId
      await sleep(REATTACH_MS)
    }
  }
}

/** A call whose response cannot be had any more gets an error, so that its client stops waiting. */
async function resumeCalls (serve: () => Promise<void>, sink: ResponseWriter): Promise<void> {
  await serve().catch((error: unknown) => {
    if (!isTransient(error)) throw error
  })
  if (sink.pending.length > 0) {
    sink.put({ type: 'open' })
    sink.put({ type: 'refusal', refusal: interrupted('The connection for this call was lost.') })
  } else if (!sink.isStreaming) {
    // 204 tells a client of server-sent events not to come back.
    sink.put({ type: 'whole', status: 204, headers: {}, text: '' })
  }
}

function isTransient (error: unknown): boolean {
  return error instanceof Refused && error.statusCode === 503
}
