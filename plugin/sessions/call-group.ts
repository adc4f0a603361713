import { Refused } from '../endpoint/refuse.js'
import type { JsonObject } from '../protocol/json.js'
import { isRequest, type RpcRequest } from '../protocol/messages.js'
import type { MessageFrame, ResponseFrame, ResponseSink } from '../http/sink.js'
import { Call } from './call.js'
import type { Caller } from './caller.js'
import type { Connection, LegSettings } from './engine.js'

/** Whatever takes messages: an engine's connection, or a session in front of one. */
export type MessageTarget = Pick<Connection, 'call' | 'receive'> & {
  ended? (call: Call): void
}

/** Where calls send their frames. Whether a disconnect ends them is not theirs to decide. */
export interface CallSink extends Pick<ResponseSink, 'put' | 'drained'> {
  /** Keeps the wait for `until`, which never rejects, from turning the response into a stream. */
  postponeStream? (until: Promise<unknown>): void
}

/** The messages of one POST, on their way through a server. */
export class CallGroup {
  /** Closes the client's connection while the calls go on, where the client can resume. */
  pause: (() => void) | undefined
  readonly #calls: Call[] = []
  /** Counts one more than the running calls until all messages have been handed over. */
  #unfinished = 1
  #onDone: (() => void) | undefined

  constructor (
    private readonly target: MessageTarget,
    readonly leg: LegSettings,
    readonly caller: Caller,
    readonly sink: CallSink
  ) {}

  get isDone (): boolean {
    return this.#unfinished === 0
  }

  /** Calls `onDone` when every request has ended, which may be before this returns. */
  run (messages: unknown[], onDone: () => void): void {
    this.#onDone = onDone
    this.caller.watcher?.retain()
    for (const message of messages) {
      if (isRequest(message)) this.#start(new Call(message, this))
      else this.target.receive(message as JsonObject, this.caller)
    }
    this.#countDown()
  }

  abort (): void {
    for (const call of this.#calls) call.abort()
  }

  ended (call: Call): void {
    this.leg.running.calls--
    this.target.ended?.(call)
    this.#countDown()
  }

  #start (call: Call): void {
    this.#calls.push(call)
    this.#unfinished++
    this.leg.running.calls++
    const { tracer } = this.leg.hooks
    try {
      if (tracer === undefined) this.target.call(call)
      else tracer.around(call.message, () => this.target.call(call))
    } catch (error) {
      call.fail(error)
    }
  }

  #countDown (): void {
    if (--this.#unfinished > 0) return
    // V8 may have made this array in its old space, where it would keep the request alive.
    // Setting its length to 0 would cost a call into the runtime.
    while (this.#calls.length > 0) this.#calls.pop()
    this.#onDone?.()
    this.caller.watcher?.release()
  }
}

/** A server's response to a request that the layer made. `result` is absent after an error. */
export interface ServerResponse {
  frame: MessageFrame
  result?: JsonObject
  error?: JsonObject
}

/** Makes a request in the caller's name, and keeps the response from the caller. */
export async function ask (
  target: MessageTarget, leg: LegSettings, caller: Caller, request: RpcRequest
): Promise<ServerResponse> {
  let last: ResponseFrame | undefined
  const sink: CallSink = { put: (frame) => { last = frame }, drained: async () => {} }
  const message = { jsonrpc: '2.0', ...request }
  const group = new CallGroup(target, leg, { ...caller, watcher: undefined }, sink)
  await new Promise<void>((resolve) => group.run([message], resolve))
  if (last?.type === 'refusal') throw new Refused(last.refusal)
  if (last?.type !== 'message' || last.id === undefined) {
    throw new Error(`The server did not answer ${request.method}.`)
  }
  return { ...JSON.parse(last.json) as Omit<ServerResponse, 'frame'>, frame: last }
}
