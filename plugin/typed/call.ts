import type { FastifyRequest } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { TypedContext } from '../../types/typed.js'
import type { Answer } from '../answer/answer.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { isRequestId, type RpcRequest } from '../protocol/messages.js'
import { CAPABILITIES_KEY } from '../protocol/meta.js'
import { ASSUMED_REVISION } from '../protocol/revisions.js'

/** One JSON-RPC request, and its handler's context. What a handler does not use is never made. */
export class Call implements TypedContext {
  readonly params: JsonObject
  /** Whether the handler has given its result. */
  isOver = false
  #cancellation: AbortController | undefined

  constructor (readonly request: FastifyRequest, readonly era: Era, readonly message: RpcRequest, private readonly openAnswer: () => Answer) {
    this.params = objectOrEmpty(message.params)
  }

  get revision (): string {
    return this.request.mcpVersion ?? ASSUMED_REVISION
  }

  get clientCapabilities (): JsonObject | undefined {
    return this.era === 'modern' ? objectOrEmpty(objectOrEmpty(this.params._meta)[CAPABILITIES_KEY]) : undefined
  }

  get inputResponses (): JsonObject | undefined {
    return this.params.inputResponses as JsonObject | undefined
  }

  get requestState (): string | undefined {
    return this.params.requestState as string | undefined
  }

  get signal (): AbortSignal {
    if (this.#cancellation !== undefined) return this.#cancellation.signal
    const cancellation = this.#cancellation = new AbortController()
    if (!this.isOver) this.openAnswer().onDrop(() => cancellation.abort())
    return cancellation.signal
  }

  /** A getter, so that a handler can destructure it. */
  get progress (): TypedContext['progress'] {
    return async (progress, total, message) => {
      const { progressToken } = objectOrEmpty(this.params._meta)
      if (this.isOver || !isRequestId(progressToken)) return
      const params = { progressToken, progress, total, message }
      const answer = this.openAnswer()
      answer.put({ type: 'message', json: JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params }) })
      await answer.drained()
    }
  }

  /** A handler that stops because its signal told it to has not failed. */
  logFailure (error: unknown): void {
    if (this.#cancellation?.signal.aborted !== true) this.request.log.error({ err: error }, 'MCP handler failed')
  }
}

/** Runs `work` and then one of the others, with no promise in between unless `work` returns one. */
export function attempt<Result> (
  work: () => unknown, onValue: (value: unknown) => Result, onError: (error: unknown) => Result
): Result | Promise<Result> {
  try {
    const value = work()
    const isPending = typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
    return isPending ? finish(value, onValue, onError) : onValue(value)
  } catch (error) {
    return onError(error)
  }
}

async function finish<Result> (pending: unknown, onValue: (value: unknown) => Result, onError: (error: unknown) => Result): Promise<Result> {
  try {
    return onValue(await pending)
  } catch (error) {
    return onError(error)
  }
}
