import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Era, RequestId } from '../../types/classify.js'
import type { CallOutcome } from '../../types/server.js'
import { logError } from '../endpoint/log-error.js'
import { Refused } from '../endpoint/refuse.js'
import { whenRoomFor } from '../limits/unsent.js'
import {
  HEADER_MISMATCH, INTERNAL_ERROR, INTERNAL_MESSAGE, METHOD_NOT_FOUND, MISSING_CAPABILITY,
  UNSUPPORTED_VERSION
} from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { clip, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { errorResponse, type RpcRequest, targetOf } from '../protocol/messages.js'
import type { MessageFrame, ResponseFrame } from '../http/sink.js'
import type { CallGroup } from './call-group.js'
import type { Caller } from './caller.js'
import type { LegSettings } from './engine.js'
import { explainError } from './explain-error.js'
import { outcomeOfResult } from './watcher.js'

/** https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http */
const MODERN_STATUS = new Map([
  [METHOD_NOT_FOUND, 404],
  [HEADER_MISMATCH, 400],
  [MISSING_CAPABILITY, 400],
  [UNSUPPORTED_VERSION, 400]
])

/** Only a caller that takes JSON gets this, since a JSON body cannot simply end. */
const CANCELLED = -32800

/** What a client has told its session, and a modern client says in each request. */
export interface ClientSettings {
  readonly revision: string
  readonly capabilities: JsonObject
  readonly logLevel: string | undefined
}

/**
 * One JSON-RPC request, from its arrival to its one response. An engine answers through it.
 * No method throws or rejects, and whatever comes after the end is dropped.
 */
export class Call {
  isOver = false
  /** Whether nobody wants the result any more. */
  isAborted = false
  /** Lets the engine stop its work. */
  onAbort: ((reason: string) => void) | undefined
  /** Runs between a result and its response. If it rejects, the call fails with that error. */
  beforeSuccess: (() => Promise<void>) | undefined
  onEnd: (() => void) | undefined
  /** Takes a result that says `input_required` in the client's place. The call stays open. */
  onInputRequired: ((result: JsonObject) => void) | undefined
  /** Set for a stateless engine, if the call belongs to a session. */
  session: ClientSettings | undefined
  /** Those of the message, and after `onInputRequired` also the client's answers. */
  params: JsonObject
  /** What was really thrown, whatever the client is told. */
  error: unknown
  #result: JsonObject | undefined
  #controller: AbortController | undefined

  constructor (readonly message: RpcRequest, readonly group: CallGroup) {
    this.params = objectOrEmpty(message.params)
  }

  get leg (): LegSettings {
    return this.group.leg
  }

  get caller (): Caller {
    return this.group.caller
  }

  get signal (): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.isAborted) this.#controller.abort()
    return this.#controller.signal
  }

  /** Sends a message ahead of the response, and resolves once a slow reader has caught up. */
  async send (json: string): Promise<void> {
    // A loop that awaits nothing else must not keep the event loop to itself.
    if (this.isOver) return nextTurn()
    this.group.sink.put({ type: 'message', json })
    await this.group.sink.drained()
  }

  async notify (method: string, params: object): Promise<void> {
    try {
      await this.send(JSON.stringify({ jsonrpc: '2.0', method, params }))
    } catch (error) {
      logError(this.caller.log, error, 'MCP notification was not sent', this.#logFields())
    }
  }

  /** Serializes the result once there is room for it. */
  succeedWith (
    value: unknown, serialize: () => string, fail = (error: unknown) => this.fail(error)
  ): void {
    whenRoomFor(value, () => {
      try {
        this.succeed(serialize(), value)
      } catch (error) {
        fail(error)
      }
    }, fail, this)
  }

  /** Takes the JSON of an object, and the value that it was made from. */
  succeed (result: string, value: unknown): void {
    if (this.isAborted) return
    const fields = objectOrEmpty(value)
    if (fields.resultType === 'input_required' && this.onInputRequired !== undefined) {
      return this.onInputRequired(fields)
    }
    this.#result = fields
    const { id } = this.message
    const idJson = typeof id === 'number' ? id : JSON.stringify(id)
    const json = `{"jsonrpc":"2.0","id":${idJson},"result":${result}}`
    const frame = { type: 'message', id, json } as const
    if (this.beforeSuccess === undefined) this.end(frame)
    else this.beforeSuccess().then(() => this.end(frame), (error: unknown) => this.fail(error))
  }

  /** A `JsonRpcError` and a `Refused` are meant for the client. Any other error is explained. */
  fail (error: unknown, status?: number): void {
    if (this.isAborted) return
    this.#result = undefined
    this.error ??= error
    try {
      if (error instanceof Refused) return this.end({ type: 'refusal', refusal: error.refusal })
      if (!(error instanceof JsonRpcError)) throw error
      // This throws too, if the error's data is not JSON.
      this.end(this.#errorFrame(error, status))
    } catch (unexpected) {
      this.end(this.#errorFrame(new JsonRpcError(INTERNAL_ERROR, this.explain(unexpected))))
    }
  }

  /** Logs what a handler threw, and returns what the client may read of it. */
  explain (error: unknown): string {
    // A handler that stops because its signal told it to has not failed.
    if (this.isAborted) return INTERNAL_MESSAGE
    this.error ??= error
    const { exposeErrors } = this.leg
    return explainError(error, { exposeErrors, log: this.caller.log }, this.#logFields())
  }

  /** Ends the call with no response, because its client or its server is gone. */
  abort (): void {
    this.#signalAbort('The connection closed.')
    this.end(undefined)
  }

  /** https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/cancellation */
  cancel (reason: string): void {
    this.#signalAbort(reason)
    const error = new JsonRpcError(CANCELLED, 'The client cancelled this request.')
    // The handler gets one turn, in which it can withdraw its own requests to the client.
    setImmediate(() => this.end({ ...this.#errorFrame(error), cancelled: true }))
  }

  /** Ends the call, with `frame` as its last word. */
  end (frame: ResponseFrame | undefined): void {
    if (this.isOver) return
    this.isOver = true
    if (frame !== undefined) this.group.sink.put(frame)
    const { id } = this.message
    this.caller.watcher?.report({ id, outcome: this.#outcome(frame), error: this.error })
    this.onEnd?.()
    this.group.ended(this)
  }

  #outcome (frame: ResponseFrame | undefined): CallOutcome {
    if (this.isAborted) return 'cancelled'
    if (frame?.type !== 'message') return 'refused'
    return this.#result === undefined ? 'error' : outcomeOfResult(this.#result)
  }

  #signalAbort (reason: string): void {
    if (this.isOver || this.isAborted) return
    this.isAborted = true
    this.#controller?.abort()
    this.onAbort?.(reason)
  }

  #errorFrame (error: JsonRpcError, status?: number): MessageFrame {
    return errorFrame(this.message.id, error, this.leg.era, status)
  }

  #logFields (): object {
    const name = targetOf(this.message)
    return { mcp: { method: clip(this.message.method), name: name && clip(name) } }
  }
}

/** `status` is for the modern era, unless the error's code has a status of its own. */
export function errorFrame (
  id: RequestId, { code, message, data }: JsonRpcError, era: Era, status?: number
): MessageFrame {
  const json = JSON.stringify(errorResponse(id, code, message, data))
  if (era === 'handshake') return { type: 'message', id, json }
  return { type: 'message', id, json, status: MODERN_STATUS.get(code) ?? status }
}
