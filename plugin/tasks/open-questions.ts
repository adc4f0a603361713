import { missingCapability } from '../protocol/input-requests.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { ANSWER_TESTS } from './answers.js'

interface Question {
  request: JsonObject
  form: object | undefined
  resolve (answer: unknown): void
  reject (reason: Error): void
}

/** What a task's runner has asked its client, and still waits for. */
export class OpenQuestions {
  readonly #open = new Map<string, Question>()
  readonly #usedKeys = new Set<string>()

  constructor (private readonly clientCapabilities: JsonObject) {}

  get requests (): Record<string, JsonObject> {
    return Object.fromEntries(Array.from(this.#open, ([key, { request }]) => [key, request]))
  }

  get forms (): JsonObject {
    return Object.fromEntries(Array.from(this.#open, ([key, { form }]) => [key, form]))
  }

  /** Resolves to the answers by the keys of `requests`. The content of each must fit `form`. */
  async add (requests: JsonObject, form: object | undefined): Promise<JsonObject> {
    // The copy shows at once whether they are JSON, and cannot change while it waits.
    const entries = Object.entries(JSON.parse(JSON.stringify(requests)) as JsonObject)
      .map(([name, request]) => [name, objectOrEmpty(request)] as const)
    const all = entries.map(([, request]) => request)
    if (!all.every(({ method }) => ANSWER_TESTS.has(method))) {
      throw new Error(`A task can ask only for ${[...ANSWER_TESTS.keys()].join(', ')}.`)
    }
    const missing = missingCapability(all, this.clientCapabilities)
    if (missing !== undefined) throw missing
    const answers = entries.map(async ([name, request]) => [name, await new Promise(
      (resolve, reject) => this.#open.set(this.#newKey(name), { request, form, resolve, reject })
    )] as const)
    return Object.fromEntries(await Promise.all(answers))
  }

  areAllIn (inputRequests: JsonObject): boolean {
    return [...this.#open.keys()].every((key) => Object.hasOwn(inputRequests, key))
  }

  take (answers: JsonObject): void {
    for (const [key, answer] of Object.entries(answers)) {
      this.#open.get(key)?.resolve(answer)
      this.#open.delete(key)
    }
  }

  withdraw (): void {
    for (const { reject } of this.#open.values()) {
      reject(new Error('The task has ended here before its client answered.'))
    }
    this.#open.clear()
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
