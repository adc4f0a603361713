import type { FastifyBaseLogger } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { logError } from '../endpoint/log-error.js'
import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_MESSAGE } from '../protocol/codes.js'

/** A complete HTTP response. */
export interface WholeFrame {
  type: 'whole'
  status: number
  headers: Record<string, string>
  text: string
}

/** Messages will follow, so a client that accepts an event stream gets one. */
export interface OpenFrame { type: 'open', eventId?: string }

export interface MessageFrame {
  type: 'message'
  json: string
  /** Marks the response to the request with this id. */
  id?: RequestId
  /** The HTTP status, if this response is sent alone as JSON. Default: 200. */
  status?: number
  /** The response to a cancelled request, which is left out wherever it can be. */
  cancelled?: boolean
  eventId?: string
}

/**
 * A piece of an HTTP response. It is plain JSON, and part of the cluster's message format, so that
 * another instance can produce it.
 */
export type ResponseFrame =
  | WholeFrame
  | OpenFrame
  | MessageFrame
  /** Ends the connection while its calls go on. The client gets the rest by resuming. */
  | { type: 'pause' }
  | { type: 'refusal', refusal: Refusal }
  | { type: 'end' }

export const END: ResponseFrame = { type: 'end' }

/** Where the frames of a response go: to the client, to a session's log, or to another instance. */
export interface ResponseSink {
  put (frame: ResponseFrame): void
  /** Resolves once the reader has caught up, or is gone. */
  drained (): Promise<void>
  /** Calls `listener` if the response is cut short, at once if it already was. */
  onDrop (listener: () => void): void
}

/** Ends a response with the refusal that was thrown, and never with the text of another error. */
export function endWithError (sink: ResponseSink, log: FastifyBaseLogger, error: unknown): void {
  if (error instanceof Refused) return sink.put({ type: 'refusal', refusal: error.refusal })
  logError(log, error, 'MCP request failed')
  sink.put({ type: 'refusal', refusal: refusal('internal-error', INTERNAL_MESSAGE) })
}

export function interrupted (cause: string): Refusal {
  const consequence = 'The call may have run in part or in full, and was not repeated.'
  return refusal('call-interrupted', `${cause} ${consequence}`)
}
