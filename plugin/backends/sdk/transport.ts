import { setImmediate as nextTurn } from 'node:timers/promises'
import type {
  JSONRPCMessage, JSONRPCRequest, JSONRPCResponse, MessageExtraInfo, ScopeChallengeHandler,
  Transport, TransportSendOptions
} from '@modelcontextprotocol/server'
import type { Connection, OpenContext } from '../../call/backend.js'
import type { Call } from '../../call/call.js'
import type { Caller } from '../../call/caller.js'
import { Cancelled, interrupted } from '../../call/errors.js'
import { NOBODY, type Recipient } from '../../call/recipient.js'
import { INTERNAL_ERROR } from '../../protocol/codes.js'
import type { JsonRpcError } from '../../protocol/json-rpc-error.js'
import type { JsonObject } from '../../protocol/json.js'
import { isRequest } from '../../protocol/messages.js'
import type { Guard } from './guard.js'
import { challengeRefusal } from './scope-challenge.js'
import { authInfoOf, lazyWebRequest, RequestInfo } from './web-request.js'

export interface Product { connect (transport: Transport): unknown }

interface Pending { call: Call, resolve (result: JsonObject): void, reject (error: unknown): void }

/** What an SDK server is connected to. It turns calls into messages, and messages into results. */
export class CallTransport implements Transport {
  readonly sessionId: string | undefined
  onmessage: Transport['onmessage']
  onclose: Transport['onclose']
  onerror: Transport['onerror']
  /** The revisions that the connected server speaks, if it says. */
  revisions: readonly string[] | undefined
  #findScopeChallenge: ScopeChallengeHandler | undefined
  /**
   * By ids of our own, which are never used twice. Clients repeat theirs, and the SDK would then
   * give one call the result or the late messages of another.
   */
  readonly #pending = new Map<unknown, Pending>()
  #lastId = 0
  /** What withdraws each of the server's own requests. */
  #questions: Map<unknown, AbortController> | undefined
  #isClosed = false
  readonly #session: Recipient
  readonly #onClose: (() => void) | undefined

  /** `onlyCall` keeps its client's id, which a modern server may repeat in its notifications. */
  constructor (
    private readonly guard: Guard,
    { session, onClose }: Partial<OpenContext>,
    private readonly onlyCall?: Call
  ) {
    this.sessionId = session?.id
    this.#session = session ?? NOBODY
    this.#onClose = onClose
  }

  /** A server that fails half way is closed, so that it can let go of what it has taken. */
  async connect (product: Product): Promise<Connection> {
    try {
      await product.connect(this)
    } catch (error) {
      // Its owner must not hear that it has closed before it hears why.
      setImmediate(() => this.closeSoon())
      throw error
    }
    return {
      admit: (messages, caller) => this.#admit(messages, caller),
      handle: (call) => this.#handle(call),
      receive: (notification, caller) => this.#receive(notification, caller),
      close: () => this.closeSoon()
    }
  }

  async #admit (messages: unknown[], caller: Caller): Promise<void> {
    const authInfo = authInfoOf(caller)
    for (const request of messages.filter(isRequest) as JSONRPCRequest[]) {
      const challenge = await this.#findScopeChallenge?.({ request, authInfo })
      if (challenge !== undefined) throw challengeRefusal(challenge, authInfo)
    }
  }

  #handle (call: Call): Promise<JsonObject> {
    return new Promise((resolve, reject) => {
      if (this.#isClosed) {
        // If the server closed itself while it opened, nobody was there yet to hear of that.
        this.#onClose?.()
        throw serverClosed()
      }
      const id = call.original === this.onlyCall?.original ? call.message.id : ++this.#lastId
      this.#pending.set(id, { call, resolve, reject })
      const extra = this.#extraFor(call.caller)
      extra.closeSSEStream = call.recipient.pause
      const { method, params } = call.message
      this.guard.dispatch(call, () => this.#hand({ jsonrpc: '2.0', id, method, params }, extra))
      call.onAbort((cause) => this.#cancel(id, cause))
    })
  }

  #receive (notification: JsonObject, caller: Caller): void {
    // A cancellation has the client's id, which here could be that of another call.
    const { method } = notification
    if (method === undefined || method === 'notifications/cancelled') return
    this.#hand(notification as JSONRPCMessage, this.#extraFor(caller))
  }

  async start (): Promise<void> {}

  setSupportedProtocolVersions (revisions: string[]): void {
    this.revisions = revisions
  }

  setScopeChallengeResolver (resolver: ScopeChallengeHandler): void {
    this.#findScopeChallenge = resolver
  }

  async send (message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!('method' in message)) return this.#respond(message)
    const { method, params } = message
    if (method === 'notifications/cancelled') {
      return this.#questions?.get(params?.requestId)?.abort(params?.reason)
    }

    const related = options?.relatedRequestId
    const recipient =
      related === undefined ? this.#session : this.#pending.get(related)?.call.recipient
    if (!('id' in message)) return recipient?.notify({ method, params }) ?? nextTurn()
    if (recipient === undefined) throw new Error('The call has ended, so nobody can be asked.')
    // This throws for what JSON cannot hold, so that the server's own request fails.
    JSON.stringify(params)
    this.#ask(recipient, message)
  }

  async close (): Promise<void> {
    if (this.#isClosed) return
    this.#isClosed = true
    for (const { call, reject } of this.#pending.values()) {
      call.abort(serverClosed())
      reject(serverClosed())
    }
    this.#pending.clear()
    // The server's own code may close it.
    this.#onClose?.()
    this.onclose?.()
  }

  closeSoon (): void {
    if (!this.#isClosed) this.guard.close(() => this.close())
  }

  async #ask (recipient: Recipient, { id, method, params }: JSONRPCRequest): Promise<void> {
    const withdrawal = new AbortController()
    const { signal } = withdrawal
    this.#questions ??= new Map()
    this.#questions.set(id, withdrawal)
    const response = await recipient.ask({ method, params, signal }).then(
      (result) => ({ result }),
      ({ code, message, data }: JsonRpcError) =>
        ({ error: { code: typeof code === 'number' ? code : INTERNAL_ERROR, message, data } }))
    this.#questions.delete(id)
    if (!signal.aborted && !this.#isClosed) this.#hand({ jsonrpc: '2.0', id, ...response })
  }

  #cancel (requestId: unknown, cause: Error): void {
    const pending = this.#take(requestId)
    if (pending === undefined) return
    pending.reject(cause)
    const reason = cause instanceof Cancelled ? cause.reason : cause.message
    this.#hand({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId, reason } })
  }

  /** No SDK's `onmessage` throws or rejects, but one that was written by hand may. */
  #hand (message: JSONRPCMessage, extra?: MessageExtraInfo): void {
    const fail = (error: unknown): void => {
      const pending = isRequest(message) ? this.#take(message.id) : undefined
      if (pending === undefined) this.guard.onError(error)
      else pending.reject(error)
    }
    try {
      if (this.onmessage === undefined) throw new Error('The server has set no onmessage.')
      const work: unknown = this.onmessage(message, extra)
      if (work instanceof Promise) work.catch(fail)
    } catch (error) {
      fail(error)
    }
  }

  #take (id: unknown): Pending | undefined {
    const pending = this.#pending.get(id)
    this.#pending.delete(id)
    return pending
  }

  #respond (response: JSONRPCResponse): void {
    const pending = this.#take(response.id)
    try {
      pending?.resolve(this.guard.resultOf(pending.call, response))
    } catch (error) {
      pending?.reject(error)
    }
  }

  #extraFor (caller: Caller): MessageExtraInfo & { requestInfo: RequestInfo } {
    const session = this.#session
    return {
      request: lazyWebRequest(caller),
      requestInfo: new RequestInfo(caller),
      authInfo: authInfoOf(caller),
      closeStandaloneSSEStream: session.pause?.bind(session)
    }
  }
}

function serverClosed (): Error {
  return interrupted('The server was closed.')
}
