import type { FastifyBaseLogger } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_MESSAGE } from '../protocol/codes.js'

/** A piece of an answer. It is plain JSON, so that another instance can produce it. */
export type Part =
  /** A complete HTTP response. */
  | { type: 'whole', status: number, headers: Record<string, string>, text: string }
  /** Messages will follow. */
  | { type: 'open' }
  /** `id` marks the response to a request. That of a cancelled request is left out wherever it can be. */
  | { type: 'message', json: string, id?: RequestId, cancelled?: boolean }
  | { type: 'refusal', refusal: Refusal }
  | { type: 'end' }

/** Where the parts of an answer go. */
export interface Sink {
  put (part: Part): void
  /** Resolves once the reader has caught up, or is gone. */
  drained (): Promise<void>
  /** Calls `listener` if the answer is cut short, at once if it already was. */
  onDrop (listener: () => void): void
}

/** Ends the answer when `work` does: with its refusal if it has one, and never with the text of another error. */
export async function conclude (sink: Sink, log: FastifyBaseLogger, work: Promise<unknown>): Promise<void> {
  try {
    await work
    sink.put({ type: 'end' })
  } catch (error) {
    if (!(error instanceof Refused)) log.error({ err: error }, 'MCP request failed')
    sink.put({ type: 'refusal', refusal: error instanceof Refused ? error.refusal : refusal('internal-error', INTERNAL_MESSAGE) })
  }
}

export function interrupted (cause: string): Refusal {
  return refusal('call-interrupted', `${cause} The call may have run in part or in full, and was not repeated.`)
}
