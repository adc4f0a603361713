import type { FastifyRequest } from 'fastify'
import type { Era } from '../../../types/classify.js'
import type { TypedContext } from '../../../types/handler.js'
import type { Call } from '../../call/call.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { wantsLevel } from '../../protocol/log-levels.js'
import { isRequestId } from '../../protocol/messages.js'
import { Questions } from './questions.js'
import { readRetryState, type RetryState } from './retry-state.js'

/** What a handler gets from its task. */
export type InTask = Pick<TypedContext, 'signal' | 'handOff'>

async function noTask (): Promise<never> {
  throw new Error('handOff() needs a task. Give the tool task: "required".')
}

/**
 * One run of a handler. Its members are getters, so unused ones cost nothing, and a handler can
 * destructure its functions.
 */
export class HandlerContext implements TypedContext {
  readonly params: JsonObject
  readonly #retry: RetryState | undefined
  readonly #task: InTask | undefined
  #questions: Questions | undefined

  /** Throws if the request is a retry whose fields are not sound. */
  constructor (readonly call: Call, task?: InTask) {
    this.#task = task
    const params = this.params = call.params
    if (params.inputResponses === undefined && params.requestState === undefined) return
    this.#retry = readRetryState(params)
  }

  get request (): FastifyRequest { return this.call.request }
  get era (): Era { return this.call.era }
  get revision (): string { return this.call.revision }
  get signal (): AbortSignal { return (this.#task ?? this.call).signal }
  get handOff (): TypedContext['handOff'] { return this.#task?.handOff ?? noTask }
  get clientCapabilities (): JsonObject | undefined { return this.call.settings.capabilities }
  get inputResponses (): JsonObject | undefined { return this.#retry?.inputResponses }
  get requestState (): string | undefined { return this.#retry?.requestState }

  /** https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/progress */
  get progress (): TypedContext['progress'] {
    return async (progress, total, message) => {
      const { progressToken } = objectOrEmpty(this.params._meta)
      // JSON has no NaN, as `done / total` can be, and a client refuses the `null` in its place.
      if (!isRequestId(progressToken) || !Number.isFinite(Number(progress))) return
      const known = Number.isFinite(total) ? total : undefined
      const params = { progressToken, progress, total: known, message }
      await this.call.notify({ method: 'notifications/progress', params })
    }
  }

  /** https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/logging */
  get sendLog (): TypedContext['sendLog'] {
    return async (level, data) => {
      const { capabilities, logLevel } = this.call.settings
      // A session gets all until it sets a level.
      const hasSession = this.era === 'handshake' && capabilities !== undefined
      if (!wantsLevel(logLevel ?? (hasSession && 'debug'), level)) return
      const params = { level, data: data ?? null }
      await this.call.notify({ method: 'notifications/message', params })
    }
  }

  get elicit (): TypedContext['elicit'] {
    return ((message: string, schemaOrUrl: object | string) => {
      this.#questions ??= new Questions(this.call, this.#retry ?? readRetryState({}))
      return this.#questions.elicit(message, schemaOrUrl)
    }) as TypedContext['elicit']
  }

  /** A handler that returns `input_required` runs again, and must not be asked the same again. */
  carryAnswers (returned: unknown): unknown {
    const result = objectOrEmpty(returned)
    if (this.#questions === undefined || result.resultType !== 'input_required') return returned
    return this.#questions.carriedBy(result)
  }
}
