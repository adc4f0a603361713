import { setImmediate as nextTurn } from 'node:timers/promises'
import type { FastifyRequest } from 'fastify'
import type { Era } from '../../../types/classify.js'
import type { TypedContext } from '../../../types/typed.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { wantsLevel } from '../../protocol/log-levels.js'
import { isRequestId } from '../../protocol/messages.js'
import { CAPABILITIES_KEY, LOG_LEVEL_KEY } from '../../protocol/meta.js'
import { ASSUMED_REVISION } from '../../protocol/revisions.js'
import type { Call } from '../../sessions/call.js'
import type { Answer } from './form.js'
import { Questions } from './questions.js'
import { readRetryState, type RetryState } from './retry-state.js'

/** The highest progress that a session's request has sent for each token, over all its runs. */
const progressByRequest = new WeakMap<FastifyRequest, Map<unknown, number>>()

/**
 * One run of a handler. Its members are getters, so unused ones cost nothing, and a handler can
 * destructure its functions.
 */
export class HandlerContext implements TypedContext {
  readonly params: JsonObject
  #retry: RetryState | undefined
  #questions: Questions | undefined

  constructor (readonly call: Call) {
    this.params = call.params
  }

  get request (): FastifyRequest {
    return this.call.caller.request as FastifyRequest
  }

  get era (): Era {
    return this.call.leg.era
  }

  get revision (): string {
    return this.call.session?.revision ?? this.request.mcpVersion ?? ASSUMED_REVISION
  }

  get clientCapabilities (): JsonObject | undefined {
    if (this.era === 'handshake') return this.call.session?.capabilities
    return objectOrEmpty(objectOrEmpty(this.params._meta)[CAPABILITIES_KEY])
  }

  get inputResponses (): JsonObject | undefined {
    return this.#retry?.inputResponses
  }

  get requestState (): string | undefined {
    return this.#retry?.requestState
  }

  get signal (): AbortSignal {
    return this.call.signal
  }

  /** https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/progress */
  get progress (): TypedContext['progress'] {
    return async (progress, total, message) => {
      const { progressToken } = objectOrEmpty(this.params._meta)
      if (!isRequestId(progressToken)) return
      if (this.call.session && !this.#advances(progressToken, progress)) return nextTurn()
      await this.call.notify('notifications/progress', { progressToken, progress, total, message })
    }
  }

  /** https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/logging */
  get sendLog (): TypedContext['sendLog'] {
    return async (level, data) => {
      const { session } = this.call
      const wanted = this.era === 'modern'
        ? objectOrEmpty(this.params._meta)[LOG_LEVEL_KEY]
        : session && (session.logLevel ?? 'debug')
      if (!wantsLevel(wanted, level)) return
      await this.call.notify('notifications/message', { level, data: data ?? null })
    }
  }

  get elicit (): TypedContext['elicit'] {
    return ((message: string, schemaOrUrl: object | string) => {
      const answer = this.ask(message, schemaOrUrl)
      // A handler may put two questions, and be stopped by the first before it awaits the second.
      answer.catch(() => {})
      return answer
    }) as TypedContext['elicit']
  }

  get handOff (): TypedContext['handOff'] {
    return async () => {
      throw new Error('handOff() needs a task. Give the tool task: "required".')
    }
  }

  /** Whether `elicit` has stopped this run. */
  get isAsking (): boolean {
    return this.#questions?.areOpen === true
  }

  /** Throws if the request is a retry whose fields are not sound. */
  readRetry (): void {
    const { inputResponses, requestState } = this.params
    if (inputResponses === undefined && requestState === undefined) return
    this.#retry = readRetryState(this.params)
  }

  /** What the client gets for what the handler returned, once `elicit` is accounted for. */
  withQuestions (returned: unknown): unknown {
    const questions = this.#questions
    if (questions === undefined) return returned
    if (questions.areOpen) return questions.toResult()
    const result = objectOrEmpty(returned)
    return result.resultType === 'input_required' ? questions.carriedBy(result) : returned
  }

  /** Logs what the handler threw, and returns what the client may read of it. */
  explain (error: unknown): string {
    return this.call.explain(error)
  }

  protected async ask (message: string, schemaOrUrl: object | string): Promise<Answer> {
    return this.#openQuestions().answerTo(message, schemaOrUrl, this.revision)
  }

  /** Progress must grow, but the run after a question repeats its steps under one token. */
  #advances (token: unknown, progress: number): boolean {
    const highest = progressByRequest.get(this.request) ?? new Map<unknown, number>()
    if (progress <= (highest.get(token) ?? -Infinity)) return false
    progressByRequest.set(this.request, highest.set(token, progress))
    return true
  }

  #openQuestions (): Questions {
    const state = this.#retry ?? readRetryState({})
    return (this.#questions ??= new Questions(this.call.message.method, this.params, state))
  }
}
