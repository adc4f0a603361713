import type { RequestId } from '../../types/classify.js'
import type { CallOutcome, EndedCall } from '../../types/server.js'
import { Refused } from '../endpoint/refuse.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isRequest, type RpcRequest } from '../protocol/messages.js'
import type { MessageFrame, ResponseFrame } from '../http/sink.js'
import type { ResponseObserver } from '../http/writer.js'
import type { ServerResponse } from '../sessions/call-group.js'
import { SESSION_HEADER } from '../sessions/caller.js'
import type { Engine, LegSettings } from '../sessions/engine.js'
import { type CallReport, type CallWatcher, outcomeOfResult } from '../sessions/watcher.js'
import type { HttpCaller } from './handler.js'
import { type Hooks, runObservers } from './hooks.js'
import { WatchedCall } from './watched-call.js'

/**
 * Follows the calls of one POST, so that `onCallEnd` runs exactly once for each. A call that runs
 * reports its own end. For any other, the response that the client gets tells what became of it.
 */
export class CallWatch implements CallWatcher, ResponseObserver {
  readonly calls: WatchedCall[]
  sessionId: string | undefined
  sessionClient: unknown
  /** What stopped the whole request, if something did. */
  error: unknown
  /** The errors for the messages that `preCall` has refused one by one. */
  refusals: Map<unknown, MessageFrame> | undefined
  #outcomeOfRequest: CallOutcome = 'cancelled'
  /** The response itself is the first to hold it. */
  #holds = 1

  constructor (
    readonly caller: HttpCaller, readonly leg: LegSettings, private hooks: Hooks, engine: Engine
  ) {
    const { body } = caller.sent
    const requests = Array.isArray(body) ? body.filter(isRequest) : [body as RpcRequest]
    this.calls = requests.map((it) => new WatchedCall(it, this, engine.configOf?.(it)))
    for (const call of this.calls) hooks.tracer?.start(call)
  }

  retain (): void {
    this.#holds++
  }

  release (): void {
    if (--this.#holds > 0) return
    for (const call of this.calls) {
      if (call.outcome === undefined) this.#endUnreported(call)
    }
  }

  report ({ id, outcome, error, client }: CallReport): void {
    this.sessionClient ??= client
    const call = this.#find(id) as WatchedCall
    // A shutdown aborts a call just as a client that leaves does, but its client got an error.
    const wasInterrupted = outcome === 'cancelled' && this.#outcomeOfRequest === 'error'
    if (wasInterrupted) this.end(call, 'error', this.error)
    else this.end(call, outcome, error)
  }

  see (frame: ResponseFrame): void {
    if (frame.type === 'message') {
      const call = this.#find(frame.id)
      if (call !== undefined && frame.cancelled !== true) call.response = frame.json
    } else if (frame.type === 'refusal') {
      const { reason } = frame.refusal
      const isFault = reason === 'internal-error' || reason === 'call-interrupted'
      this.#outcomeOfRequest = isFault ? 'error' : 'refused'
      this.error ??= new Refused(frame.refusal)
    } else if (frame.type === 'whole') {
      this.#outcomeOfRequest = 'refused'
      this.sessionId ??= frame.headers[SESSION_HEADER]
      // With this status it is the response to an `initialize`, which comes alone.
      if (frame.status === 200) (this.calls[0] as WatchedCall).response = frame.text
    }
  }

  end (call: WatchedCall, outcome: CallOutcome, error: unknown): void {
    if (call.outcome !== undefined) return
    call.outcome = outcome
    call.error = error
    call.elapsedTime = performance.now() - call.startedAt
    runObservers(this.hooks.lists.onCallEnd, call as EndedCall, call.log)
  }

  #endUnreported (call: WatchedCall): void {
    if (call.response === undefined) return this.end(call, this.#outcomeOfRequest, this.error)
    const { result, error } = JSON.parse(call.response) as Omit<ServerResponse, 'frame'>
    if (result !== undefined) return this.end(call, outcomeOfResult(result), undefined)
    const { code, message, data } = error as unknown as JsonRpcError
    this.end(call, 'error', new JsonRpcError(code, message, data))
  }

  #find (id: RequestId | undefined): WatchedCall | undefined {
    return this.calls.find(({ message }) => message.id === id)
  }
}
