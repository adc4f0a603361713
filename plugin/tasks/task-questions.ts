import { OpenQuestions } from '../call/questions.js'
import type { Question } from '../call/recipient.js'
import { keptRequestQuota } from '../limits/budget.js'
import { weigh } from '../limits/weight.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { checkRequests, missingCapability } from '../protocol/input-requests.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

const NO_ROOM = 'The server has no room to keep the answers of this task while it asks again. ' +
  'See the limits.keptRequestBytes option.'

/** What a task's runner has asked its client, in the terms of the task's record. */
export class TaskQuestions {
  readonly #open = new OpenQuestions()
  readonly #usedKeys = new Set<string>()
  /** The work keeps its answers, so they count from when it asks again. */
  readonly #answerBytes = { counted: 0, fresh: 0 }

  constructor (private readonly clientCapabilities: JsonObject | undefined) {}

  get requests (): Record<string, JsonObject> {
    const open = this.#open.entries()
    return Object.fromEntries(open.map(([key, { method, params }]) => [key, { method, params }]))
  }

  get forms (): JsonObject {
    return Object.fromEntries(this.#open.entries().map(([key, { form }]) => [key, form]))
  }

  /** Resolves to the answers by the keys of `requests`. The content of each must fit `form`. */
  async add (requests: JsonObject, form: object | undefined): Promise<JsonObject> {
    // The copy shows at once whether they are JSON, and cannot change while it waits.
    const entries = Object.entries(JSON.parse(JSON.stringify(requests)) as JsonObject)
      .map(([name, request]) => [name, objectOrEmpty(request) as unknown as Question] as const)
    const all = entries.map(([, request]) => request)
    checkRequests(all)
    const missing = missingCapability(all, this.clientCapabilities)
    if (missing !== undefined) throw missing
    this.#countAnswers()

    const answers = entries.map(async ([name, { method, params }]) =>
      [name, await this.#open.add(this.#newKey(name), { method, params, form })] as const)
    const given = Object.fromEntries(await Promise.all(answers))
    this.#answerBytes.fresh += weigh(given)
    return given
  }

  areAllIn (inputRequests: JsonObject): boolean {
    return this.#open.entries().every(([key]) => Object.hasOwn(inputRequests, key))
  }

  take (answers: JsonObject): void {
    for (const key in answers) this.#open.answer(key, answers[key] as JsonObject)
  }

  withdraw (): void {
    keptRequestQuota.add(-this.#answerBytes.counted)
    this.#answerBytes.counted = 0
    this.#open.rejectAll(new Error('The task has ended here before its client answered.'))
  }

  #countAnswers (): void {
    const bytes = this.#answerBytes
    if (bytes.fresh === 0) return
    if (!keptRequestQuota.take(bytes.fresh)) throw new JsonRpcError(INTERNAL_ERROR, NO_ROOM)
    bytes.counted += bytes.fresh
    bytes.fresh = 0
  }

  /** A key may stand for only one question in a task's life. */
  #newKey (name: string): string {
    let key = name
    for (let count = this.#usedKeys.size + 1; this.#usedKeys.has(key); count++) {
      key = `${name}.${count}`
    }
    this.#usedKeys.add(key)
    return key
  }
}
