import { INTERNAL_ERROR } from '../../protocol/codes.js'
import { digest } from '../../protocol/digest.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import type { JsonObject } from '../../protocol/json.js'
import { type Answer, questionOf, readAnswer } from './form.js'
import { ELICIT_PREFIX, type RetryState, writeRetryState } from './retry-state.js'
import { sortKeys } from '../../schema/ajv.js'

/**
 * The questions of one run of a handler. `elicit` gives an answer that the client has sent already.
 * Any other question stops the handler, which runs again when the client has answered.
 */
export class Questions {
  /** Those with no answer yet, as `inputRequests`. */
  #open: JsonObject | undefined
  /** How often each question has been put in this run, so that a repeat gets its own answer. */
  readonly #counts = new Map<string, number>()
  readonly #subject: string

  constructor (method: string, params: JsonObject, private readonly state: RetryState) {
    // An answer holds for one question about one request, however a client orders its keys.
    this.#subject = fingerprint([method, params.name, params.uri, params.arguments ?? {}])
  }

  get areOpen (): boolean {
    return this.#open !== undefined
  }

  /** Takes a form's schema, or a URL. */
  answerTo (message: string, schemaOrUrl: object | string, revision: string): Answer | Promise<Answer> {
    const params = questionOf(message, schemaOrUrl, revision)
    const key = this.#keyOf(params)
    if (!Object.hasOwn(this.state.answers, key)) {
      (this.#open ??= {})[key] = { method: 'elicitation/create', params }
      // A `JsonRpcError` passes through a tool without being taken for its failure.
      throw new JsonRpcError(INTERNAL_ERROR, 'elicit() has stopped this run to ask the client.')
    }
    return readAnswer(this.state.answers[key] as Answer, schemaOrUrl, revision)
  }

  /** The result that asks the open questions, whatever the handler made of being stopped. */
  toResult (): JsonObject {
    const requestState = writeRetryState(this.state)
    return { resultType: 'input_required', inputRequests: this.#open, requestState }
  }

  /** Keeps the answers so far through an `input_required` of the handler's own. */
  carriedBy (result: JsonObject): JsonObject {
    const { answers } = this.state
    const own = { inputResponses: undefined, requestState: result.requestState as string }
    return { ...result, requestState: writeRetryState({ answers, ...own }) }
  }

  #keyOf (question: JsonObject): string {
    const name = fingerprint([this.#subject, question])
    const count = (this.#counts.get(name) ?? 0) + 1
    this.#counts.set(name, count)
    return `${ELICIT_PREFIX}${name}.${count}`
  }
}

function fingerprint (value: unknown): string {
  return digest(JSON.stringify(value, sortKeys)).slice(0, 22)
}
