import { randomUUID } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { INTERNAL_ERROR } from '../../../protocol/codes.js'
import { METHODS_THAT_MAY_ASK } from '../../../protocol/input-requests.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { wantsLevel } from '../../../protocol/log-levels.js'
import { type RpcRequest, targetOf } from '../../../protocol/messages.js'
import { invalidParams } from '../../../protocol/params.js'
import { rankOfWaiting, waitingBudget } from '../../../limits/budget.js'
import { CALL_OVERHEAD, heldBytes } from '../../../limits/weight.js'
import type { MessageFrame, ResponseFrame, WholeFrame } from '../../../http/sink.js'
import { CallGroup } from '../../../sessions/call-group.js'
import type { Call } from '../../../sessions/call.js'
import type { Caller } from '../../../sessions/caller.js'
import { NO_ROOM } from '../../../sessions/client-requests.js'
import type { Connection, HeldCall } from '../../../sessions/engine.js'
import { heldCallIsGone } from '../../../sessions/residents.js'
import { isReadable } from '../check-message.js'
import { clientOf, withoutEnvelope } from './envelope.js'
import type { OldServer } from './old-server.js'
import { Questions } from './questions.js'
import { respondInModernEra } from './responses.js'

const INPUT_METHODS: unknown[] = ['elicitation/create', 'sampling/createMessage', 'roots/list']
const HANDSHAKE_ONLY: unknown[] =
  ['notifications/elicitation/complete', 'notifications/tasks/status']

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
  readonly #questions = new Questions()
  #isAboutToAsk = false
  #held: HeldCall | undefined
  /** What the next retry must repeat. Each is good once. */
  #requestState: string | undefined
  /** The server's response, if it came while the call was held. */
  #response: JsonObject | undefined
  /** What the server's call failed with, before it was masked. */
  #error: unknown
  /** What it keeps in memory while it is held: its request, its answers and its response. */
  #size = CALL_OVERHEAD
  readonly #holder = {
    rank: 0,
    release: () => this.#fail(new JsonRpcError(INTERNAL_ERROR, NO_ROOM))
  }

  /** The delivery of the server's last message about the call. */
  #lastSent: Promise<void> | undefined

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
      drained: async () => this.#lastSent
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

  /** A retry may come with another token, which needs the same scopes. */
  admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    return this.server.connection.admit(messages, caller)
  }

  /** Takes a retry. */
  call (retry: Call): void {
    const { requestState, inputResponses = {} } = retry.params
    if (requestState !== this.#requestState || !isSameRequest(retry.message, this.#first.message)) {
      throw heldCallIsGone()
    }
    if (!isObject(inputResponses) || !Object.values(inputResponses).every(isReadable)) {
      throw invalidParams('params/inputResponses must be an object of results')
    }
    this.#requestState = undefined
    this.#attach(retry)
    waitingBudget.set(this.#holder, 0)
    if (this.#group.isDone) return this.#finish()
    for (const response of this.#questions.answer(inputResponses)) {
      this.receive(response, retry.caller)
    }
    this.#askSoon()
  }

  receive (response: JsonObject, caller: Caller): void {
    this.server.runFor(caller, this, () => this.server.connection.receive(response, caller))
  }

  /** Ends the server's call, since no retry will come for it. */
  close (): void {
    if (this.isOver) return
    this.isOver = true
    this.#requestState = undefined
    waitingBudget.set(this.#holder, 0)
    this.#group.abort()
    this.#call?.abort()
    // A server that hears of a cancellation may leave its own requests open for ever.
    for (const request of this.#questions.takeAll()) this.server.decline(request)
    this.#held?.release()
    this.server.forget(this.#progressToken)
  }

  /** Takes a request or a notification of the server, and resolves when it may send the next. */
  take (message: JsonObject): Promise<void> {
    const { id, method, params } = message
    if (id !== undefined) this.#takeRequest(message)
    else if (method !== 'notifications/cancelled') return this.#pass(message) ?? nextTurn()
    else this.#questions.withdraw(objectOrEmpty(params).requestId)
    return Promise.resolve()
  }

  /** Gives no promise for a notification that the client does not get. */
  #pass (message: JsonObject): Promise<void> | undefined {
    const { method } = message
    const params = objectOrEmpty(message.params)
    const call = this.#call
    if (this.server.announcements.take(message) || call === undefined) return undefined
    if (method === 'notifications/progress') {
      const { progressToken } = objectOrEmpty(call.params._meta)
      if (progressToken === undefined) return undefined
      return call.notify(method, { ...params, progressToken })
    }
    const isWanted = method === 'notifications/message'
      ? wantsLevel(clientOf(call.caller).logLevel, params.level)
      : !HANDSHAKE_ONLY.includes(method)
    return isWanted ? call.send(JSON.stringify(message)) : undefined
  }

  #attach (call: Call): void {
    this.#call = call
    call.onAbort = () => this.close()
  }

  #takeFrame (frame: ResponseFrame): void {
    const { id, json } = frame as MessageFrame
    if (id === undefined) {
      this.#lastSent = this.take(JSON.parse(json))
      return
    }
    this.#response = JSON.parse(json)
    if (this.#call === undefined) this.#keep(json)
  }

  #takeRequest (request: JsonObject): void {
    const { message } = this.#first
    if (!INPUT_METHODS.includes(request.method) || !METHODS_THAT_MAY_ASK.includes(message.method)) {
      return this.server.decline(request)
    }
    this.#questions.add(request)
    this.#askSoon()
  }

  /** Waits a turn, so that requests which the server makes together are asked together. */
  #askSoon (): void {
    if (this.#isAboutToAsk) return
    this.#isAboutToAsk = true
    setImmediate(() => this.#ask().catch((error: unknown) => this.#fail(error)))
  }

  async #ask (): Promise<void> {
    const call = this.#call
    const questions = this.#questions
    if (call !== undefined && questions.size > 0 && this.#held === undefined) {
      // A call that cannot go on must not take another's place.
      questions.checkFor(call.caller)
      this.#held = await call.leg.hold(this, call.caller)
      // The call may have ended while the cluster stored its place.
      if (this.isOver) this.#held.release()
    }
    this.#isAboutToAsk = false
    if (call === undefined || questions.size === 0) return
    questions.checkFor(call.caller)
    const { inputRequests } = questions
    this.#keep(JSON.stringify([call.params, inputRequests]))
    if (this.isOver) return
    const requestState = this.#requestState = (this.#held as HeldCall).statePrefix + randomUUID()
    this.#call = undefined
    this.server.succeed(call, { resultType: 'input_required', inputRequests, requestState })
  }

  /** Counts more JSON as kept. If that is too much, some held calls end, and this may be one. */
  #keep (json: string): void {
    this.#size += heldBytes(json)
    this.#holder.rank = rankOfWaiting(this.#size)
    waitingBudget.set(this.#holder, this.#size)
  }

  #fail (error: unknown): void {
    this.#call?.fail(error)
    this.close()
  }

  /** The server's call has ended. If it is held, its response waits for the retry. */
  #finish (): void {
    const call = this.#call
    // The server has closed, or we have ended the call.
    if (this.#response === undefined) return this.close()
    if (call === undefined) return
    call.error = this.#error
    respondInModernEra(this.server, call, this.#response)
    this.close()
  }
}

function isSameRequest (retry: RpcRequest, first: RpcRequest): boolean {
  return retry.method === first.method && targetOf(retry) === targetOf(first)
}
