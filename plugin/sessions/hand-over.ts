import { requestIds } from '../protocol/messages.js'
import type { SerializedRequest } from './caller.js'
import type { Session } from './session.js'

/**
 * When a closing instance gives a session up. It keeps one until its calls have ended, since they
 * may need an answer from the client or a cancellation. New calls wait meanwhile, and then run in
 * the next home.
 */
export class HandOver {
  readonly #takesCallsUntil: number

  constructor (grace: number) {
    // A call that begins later could miss the end of the grace time through no fault of its own.
    this.#takesCallsUntil = performance.now() + grace / 10
  }

  /** Resolves to true once the session can move, or to false if the request is for this home. */
  async mayMove (session: Session, { body }: SerializedRequest): Promise<boolean> {
    if (!session.isCalling) return true
    if (requestIds(body).length === 0 || performance.now() < this.#takesCallsUntil) return false
    await session.whenCallsEnd()
    return true
  }
}
