import { missingCapability } from '../../../protocol/input-requests.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import type { Caller } from '../../../sessions/caller.js'
import { clientOf } from './envelope.js'

/** The requests that a server has made during one call, and that have no answer yet. */
export class Questions {
  /** By the key that the client answers them under. */
  readonly #open = new Map<string, JsonObject>()
  #count = 0

  get size (): number {
    return this.#open.size
  }

  add (request: JsonObject): void {
    this.#open.set(`input-${++this.#count}`, request)
  }

  withdraw (requestId: unknown): void {
    for (const [key, { id }] of this.#open) if (id === requestId) this.#open.delete(key)
  }

  /** Removes those that `inputResponses` answers, and gives the responses for the server. */
  answer (inputResponses: JsonObject): JsonObject[] {
    const answered = [...this.#open].filter(([key]) => Object.hasOwn(inputResponses, key))
    for (const [key] of answered) this.#open.delete(key)
    return answered.map(([key, { id }]) => ({ jsonrpc: '2.0', id, result: inputResponses[key] }))
  }

  takeAll (): JsonObject[] {
    const requests = [...this.#open.values()]
    this.#open.clear()
    return requests
  }

  /** Throws the error for a capability that the caller would need, and has not declared. */
  checkFor (caller: Caller): void {
    const missing = missingCapability([...this.#open.values()], clientOf(caller).capabilities)
    if (missing !== undefined) throw missing
  }

  get inputRequests (): JsonObject {
    return Object.fromEntries(Array.from(this.#open, ([key, it]) => [key, toInputRequest(it)]))
  }
}

/** The modern era has dropped the id of a URL's elicitation. */
export function toInputRequest ({ method, params }: JsonObject): JsonObject {
  const { elicitationId, ...rest } = objectOrEmpty(params)
  return { method, params: isObject(params) ? rest : undefined }
}
