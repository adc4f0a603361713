import { rankOfWaiting, waitingBudget } from '../limits/budget.js'
import { byteLimits } from '../limits/limits.js'
import { weigh } from '../limits/weight.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'
import type { Call } from './call.js'
import type { Question } from './recipient.js'
import { weighCall } from './weigh-call.js'

const NO_ROOM = 'Too many calls are waiting for their clients to answer, so this one was given ' +
  'up. Send it again.'

/** The bytes that each call has been sent since its request. */
const answerBytes = new WeakMap<Call, number>()

interface OpenQuestion {
  question: Question
  resolve (answer: JsonObject): void
  reject (reason: unknown): void
}

/** What a client has been asked and has not answered yet: on a session, in a call or in a task. */
export class OpenQuestions {
  readonly #open = new Map<string, OpenQuestion>()

  entries (): Array<[key: string, question: Question]> {
    return Array.from(this.#open, ([key, { question }]) => [key, question])
  }

  /** Resolves to the answer that comes under `key`, or rejects when it is withdrawn. */
  async add (key: string, question: Question): Promise<JsonObject> {
    const { signal } = question
    const withdraw = (): boolean => this.reject(key, signal?.reason)
    signal?.addEventListener('abort', withdraw)
    try {
      return await new Promise((resolve, reject) => {
        this.#open.set(key, { question, resolve, reject })
      })
    } finally {
      signal?.removeEventListener('abort', withdraw)
    }
  }

  answer (key: string, answer: JsonObject): void {
    this.#open.get(key)?.resolve(answer)
    this.#open.delete(key)
  }

  /** Returns whether it was open. */
  reject (key: string, reason: unknown): boolean {
    this.#open.get(key)?.reject(reason)
    return this.#open.delete(key)
  }

  rejectAll (reason: unknown): void {
    for (const key of this.#open.keys()) this.reject(key, reason)
  }
}

/** A run keeps its answers, and the retries that brought them, so they count if it waits again. */
export function noteAnswer ({ original }: Call, bytes: number): void {
  answerBytes.set(original, (answerBytes.get(original) ?? 0) + bytes)
}

/**
 * Counts a call that waits for its client, with what it `holds` beside its params. If they are too
 * many, some are aborted, and this may be one. Returns the function that stops counting it.
 */
export function countAsWaiting (
  call: Call, holds: unknown, onNoRoom: (error: Error) => void
): () => void {
  const size = weighCall(call) + (answerBytes.get(call.original) ?? 0) +
    weigh(holds, byteLimits.waitingCallBytes)
  const holder = {
    rank: rankOfWaiting(size),
    release: () => onNoRoom(new JsonRpcError(INTERNAL_ERROR, NO_ROOM))
  }
  waitingBudget.set(holder, size)
  return () => waitingBudget.set(holder, 0)
}
