import { randomUUID } from 'node:crypto'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { clip, isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { rankOfWaiting, waitingBudget } from '../limits/budget.js'
import type { Call } from './call.js'

export const NO_ROOM = 'Too many calls are waiting for their clients to answer, so this one was ' +
  'given up. Send it again.'

/** What a session has asked its client, on behalf of results that say `input_required`. */
export class ClientRequests {
  /** The ids are random, so that a late answer to an earlier home's question matches none. */
  readonly #waiting = new Map<unknown, (response: JsonObject) => void>()

  /**
   * Sends all of a result's `inputRequests`, and resolves to their `inputResponses`. If the call
   * ends first, it never settles. `size` is about how many bytes the call holds meanwhile.
   */
  async gather (call: Call, inputRequests: JsonObject, size: number): Promise<JsonObject> {
    const ids: string[] = []
    const holder = {
      rank: rankOfWaiting(size),
      release () {
        withdraw(NO_ROOM)
        call.fail(new JsonRpcError(INTERNAL_ERROR, NO_ROOM))
      }
    }
    const withdraw = (reason: string): void => {
      waitingBudget.set(holder, 0)
      for (const requestId of ids) {
        if (this.#waiting.delete(requestId)) {
          call.notify('notifications/cancelled', { requestId, reason })
        }
      }
    }
    const { onEnd } = call
    call.onAbort = withdraw
    call.onEnd = () => {
      withdraw('The call has ended.')
      onEnd?.()
    }
    try {
      const answers = Object.entries(inputRequests).map(async ([key, request]) => {
        const id = randomUUID()
        ids.push(id)
        return [key, await this.#ask(call, id, objectOrEmpty(request))] as const
      })
      waitingBudget.set(holder, size)
      return Object.fromEntries(await Promise.all(answers))
    } finally {
      call.onEnd = onEnd
      withdraw('Another request of the same call has failed.')
    }
  }

  receive (response: JsonObject): void {
    const resolve = this.#waiting.get(response.id)
    this.#waiting.delete(response.id)
    resolve?.(response)
  }

  async #ask (call: Call, id: string, { method, params }: JsonObject): Promise<JsonObject> {
    // Revision 2025-11-25 wants an id for a URL, which the modern era has dropped.
    const isUrl = isObject(params) && params.mode === 'url'
    const request = { jsonrpc: '2.0', id, method, params }
    if (isUrl) request.params = { elicitationId: id, ...params }
    const json = JSON.stringify(request)
    const { result, error } = await new Promise<JsonObject>((resolve) => {
      this.#waiting.set(id, resolve)
      call.send(json)
    })
    if (isObject(result)) return result
    // A question that the client could not show is one that the user has not answered.
    if (method === 'elicitation/create') return { action: 'cancel' }
    const { message } = objectOrEmpty(error)
    const cause = typeof message === 'string' ? clip(message) : 'its response has no result'
    throw new JsonRpcError(INTERNAL_ERROR, `The client did not fulfil ${String(method)}: ${cause}`)
  }
}
