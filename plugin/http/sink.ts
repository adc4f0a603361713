import type { Refusal, RequestId } from '../../types/classify.js'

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

/** A piece of an HTTP response. It is plain JSON, so that another instance can produce it. */
export type ResponseFrame =
  | OpenFrame
  | MessageFrame
  /** Ends the connection while its calls go on. The client gets the rest by resuming. */
  | { type: 'pause' }
  | { type: 'refusal', refusal: Refusal }
  /** `status` is for a response that has no body. Default: 202. */
  | { type: 'end', status?: number }

export const END: ResponseFrame = { type: 'end' }

/** Where the frames of a response go: to the client, to a session's log, or to another instance. */
export interface ResponseSink {
  put (frame: ResponseFrame): void
  /** Resolves once the reader has caught up, or is gone. */
  drained (): Promise<void>
  /** Calls `listener` if the response is cut short, at once if it already was. */
  onDrop (listener: () => void): void
}
