import { randomUUID } from 'node:crypto'
import { METHODS_THAT_MAY_ASK, missingCapability } from '../../protocol/input-requests.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { wantsLevel } from '../../protocol/log-levels.js'
import { type RpcRequest, targetOf } from '../../protocol/messages.js'
import { invalidParams } from '../../protocol/params.js'
import type { MessageFrame, ResponseFrame } from '../../response/sink.js'
import { CallGroup } from '../../session/call-group.js'
import type { Call } from '../../session/call.js'
import type { Connection, HeldCall } from '../../session/engine.js'
import { heldCallIsGone } from '../../session/residents.js'
import { clientOf, withoutEnvelope } from './envelope.js'
import type { OldServer } from './old-server.js'
import { respondInModernEra } from './responses.js'

const INPUT_METHODS: unknown[] = ['elicitation/create', 'sampling/createMessage', 'roots/list']

let exchangeCount = 0

/**
 * One call of a handshake-era server, as a modern client sees it. When the server asks for input,
 * the client gets `input_required`, and the call is held. It is then the connection of its retries.
 */
export class Exchange implements Connection {
  isOver = false
  /** The client's request that is waiting for a response. There is none while the call is held. */
  #call: Call | undefined
  readonly #first: Call
  /** Clients choose their own, so on a shared server two of them could have the same. */
  readonly #progressToken = `call-${++exchangeCount}`
  readonly #group: CallGroup
  /** The server's open requests, by the key that the client answers them under. */
  readonly #questions = new Map<string, JsonObject>()
  #questionCount = 0
  #isAboutToAsk = false
  #held: HeldCall | undefined
  /** What the next retry must repeat. Each is good once. */
  #requestState: string | undefined
  /** The server's response, if it came while the call was held. */
  #response: JsonObject | undefined
  /** What the server's call failed with, before it was masked. */
  #error: unknown

  constructor (private readonly server: OldServer, call: Call) {
    this.#first = call
    const { connection } = server
    const target = {
      call: (inner: Call) => connection.call(inner),
      receive: connection.receive,
      ended: (inner: Call) => { this.#error = inner.error }
    }
    this.#group = new CallGroup(target, server.leg, { ...call.caller, watcher: undefined }, {
      put: (frame) => this.#takeFrame(frame),
      drained: async () => this.#call?.group.sink.drained()
    })
  }

  start (): void {
    const call = this.#first
    const params = withoutEnvelope(call.params)
    if (params._meta.progressToken !== undefined) params._meta.progressToken = this.#progressToken
    this.server.exchanges.set(this.#progressToken, this)
    this.#attach(call)
    const message = { jsonrpc: '2.0', id: 0, method: call.message.method, params }
    this.server.runFor(call.caller, this, () => this.#group.run([message], () => this.#finish()))
  }

  /** Takes a retry. */
  call (retry: Call): void {
    const { requestState, inputResponses = {} } = retry.params
    if (requestState !== this.#requestState || !isSameRequest(retry.message, this.#first.message)) {
      throw heldCallIsGone()
    }
    if (!isObject(inputResponses) || !Object.values(inputResponses).every(isObject)) {
      throw invalidParams('params/inputResponses must be an object of results')
    }
    this.#requestState = undefined
    this.#attach(retry)
    if (this.#group.isDone) return this.#finish()
    for (const [key, { id }] of this.#questions) {
      if (!Object.hasOwn(inputResponses, key)) continue
      this.#questions.delete(key)
      const response = { jsonrpc: '2.0', id, result: inputResponses[key] }
      this.server.connection.receive(response, retry.caller)
    }
    this.#askSoon()
  }

  receive (): void {}

  /** Ends the server's call, since no retry will come for it. */
  close (): void {
    if (this.isOver) return
    this.isOver = true
    this.#group.abort()
    this.#call?.abort()
    // A server that hears of a cancellation may leave its own requests open for ever.
    for (const request of this.#questions.values()) this.server.decline(request, this.#first.caller)
    this.#held?.release()
    this.server.forget(this.#progressToken)
  }

  /** Takes a request or a notification of the server. */
  take (message: JsonObject): void {
    const { id, method } = message
    const params = objectOrEmpty(message.params)
    if (id !== undefined) return this.#takeRequest(message)
    if (method === 'notifications/cancelled') {
      for (const [key, request] of this.#questions) {
        if (request.id === params.requestId) this.#questions.delete(key)
      }
      return
    }
    const call = this.#call
    if (this.server.announcements.take(message) || call === undefined) return
    if (method === 'notifications/progress') {
      const { progressToken } = objectOrEmpty(call.params._meta)
      if (progressToken !== undefined) call.notify(method, { ...params, progressToken })
    } else if (method !== 'notifications/message') {
      call.send(JSON.stringify(message))
    } else if (wantsLevel(clientOf(call.caller).logLevel, params.level)) {
      call.notify(method, params)
    }
  }

  #attach (call: Call): void {
    this.#call = call
    call.onAbort = () => this.close()
  }

  #takeFrame (frame: ResponseFrame): void {
    const { id, json } = frame as MessageFrame
    if (id === undefined) this.take(JSON.parse(json))
    else this.#response = JSON.parse(json)
  }

  #takeRequest (request: JsonObject): void {
    const { message, caller } = this.#first
    if (!INPUT_METHODS.includes(request.method) || !METHODS_THAT_MAY_ASK.includes(message.method)) {
      return this.server.decline(request, caller)
    }
    this.#questions.set(`input-${++this.#questionCount}`, request)
    this.#askSoon()
  }

  /** Waits a turn, so that requests which the server makes together are asked together. */
  #askSoon (): void {
    if (this.#isAboutToAsk) return
    this.#isAboutToAsk = true
    setImmediate(() => this.#ask().catch((error: unknown) => {
      this.#call?.fail(error)
      this.close()
    }))
  }

  async #ask (): Promise<void> {
    const call = this.#call
    const hasQuestions = (): boolean => this.#questions.size > 0 && !this.isOver
    if (call !== undefined && hasQuestions()) {
      this.#held ??= await call.leg.hold(this, call.caller)
      // The call may have ended while the cluster stored its place.
      if (this.isOver) this.#held.release()
    }
    this.#isAboutToAsk = false
    if (call === undefined || !hasQuestions()) return
    const missing = missingCapability([...this.#questions.values()], clientOf(call.caller).capabilities)
    if (missing !== undefined) throw missing

    const entries = Array.from(this.#questions, ([key, { method, params }]) => [key, { method, params }])
    const requestState = this.#requestState = this.#held?.statePrefix + randomUUID()
    this.#call = undefined
    const inputRequests = Object.fromEntries(entries)
    this.server.succeed(call, { resultType: 'input_required', inputRequests, requestState })
  }

  /** The server's call has ended. If it is held, its response waits for the retry. */
  #finish (): void {
    const call = this.#call
    if (call === undefined || this.isOver) return
    call.error = this.#error
    if (this.#response !== undefined) respondInModernEra(this.server, call, this.#response)
    this.close()
  }
}

function isSameRequest (retry: RpcRequest, first: RpcRequest): boolean {
  return retry.method === first.method && targetOf(retry) === targetOf(first)
}
