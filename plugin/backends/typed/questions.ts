import { INTERNAL_ERROR, INVALID_PARAMS } from '../../protocol/codes.js'
import { digest } from '../../protocol/digest.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { toForm } from './form.js'
import { ELICIT_PREFIX, type RetryState, writeRetryState } from './retry-state.js'
import { sortKeys } from '../../schema/ajv.js'
import { compile } from '../../schema/compile.js'

export interface Answer { action: 'accept' | 'decline' | 'cancel', content?: JsonObject }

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
  answerTo (message: string, schemaOrUrl: object | string): Answer {
    const params = questionOf(message, schemaOrUrl)
    const key = this.#keyOf(params)
    if (!Object.hasOwn(this.state.answers, key)) {
      (this.#open ??= {})[key] = { method: 'elicitation/create', params }
      // A `JsonRpcError` passes through a tool without being taken for its failure.
      throw new JsonRpcError(INTERNAL_ERROR, 'elicit() has stopped this run to ask the client.')
    }
    return readAnswer(this.state.answers[key] as Answer, schemaOrUrl)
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

/** The params of the `elicitation/create` request for a form's schema, or for a URL. */
export function questionOf (message: string, schemaOrUrl: object | string): JsonObject {
  if (isUrl(schemaOrUrl)) return { mode: 'url', message, url: new URL(schemaOrUrl).href }
  return { message, requestedSchema: toForm(schemaOrUrl) }
}

/** What `elicit` gives for the client's answer to that request. */
export function readAnswer ({ action, content }: Answer, schemaOrUrl: object | string): Answer {
  if (action !== 'accept' || isUrl(schemaOrUrl)) return { action }
  return { action, content: checked(content ?? {}, schemaOrUrl) }
}

function isUrl (schemaOrUrl: object | string): schemaOrUrl is string | URL {
  return typeof schemaOrUrl === 'string' || schemaOrUrl instanceof URL
}

function fingerprint (value: unknown): string {
  return digest(JSON.stringify(value, sortKeys)).slice(0, 22)
}

/** Gives the fields that were asked for, or throws if they do not fit. */
export function checked (content: JsonObject, schema: object): JsonObject {
  const { json, check } = compile(schema, {
    what: 'the schema of elicit()', valueName: 'content', shared: {}, isShortLived: true
  })
  const problem = check(content)
  if (problem !== null) throw new JsonRpcError(INVALID_PARAMS, `Invalid answer: ${problem}`)
  const fields = objectOrEmpty(json.properties)
  return Object.fromEntries(Object.entries(content).filter(([key]) => Object.hasOwn(fields, key)))
}
