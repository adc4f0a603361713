import { randomUUID } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type {
  JSONRPCMessage, JSONRPCRequest, MessageExtraInfo, ScopeChallengeHandler, Transport,
  TransportSendOptions
} from '@modelcontextprotocol/server'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { isRequest } from '../../protocol/messages.js'
import type { WholeFrame } from '../../http/sink.js'
import type { Call } from '../../sessions/call.js'
import type { Caller } from '../../sessions/caller.js'
import type { SessionPort } from '../../sessions/engine.js'
import { LIST_NAMES } from '../../sessions/notifier.js'
import type { BuiltServer } from './build.js'
import type { Guard } from './guard.js'
import { challengeFrame } from './scope-challenge.js'
import { authInfoOf, lazyWebRequest, RequestInfo } from './web-request.js'

/** A session, or whatever else takes the messages that belong to no call. */
export interface TransportPort extends Partial<Omit<SessionPort, 'send'>> {
  /** The server's own `send` waits for the promise. */
  send (json: string): void | Promise<void>
  end (): void
}

/** What an SDK server is connected to: messages in, messages out. */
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
  readonly #calls = new Map<unknown, Call>()
  #lastId = 0
  /**
   * A rebuilt server numbers its requests from 0 again. Without this prefix on their ids, a user's
   * late answer to the old server's question would pass for the answer to a new one.
   */
  readonly #requestPrefix: string | undefined
  #isClosed = false

  constructor (private readonly guard: Guard, private readonly session?: TransportPort) {
    this.sessionId = session?.id
    if (session?.isRebuilt) this.#requestPrefix = `${randomUUID().slice(0, 8)}:`
  }

  /** A server that fails half way is closed, so that it can let go of what it has taken. */
  async connect (product: BuiltServer['product']): Promise<void> {
    try {
      await product.connect(this)
    } catch (error) {
      // Its owner must not hear that it has closed before it hears why.
      setImmediate(() => this.closeSoon())
      throw error
    }
  }

  /** Throws a refusal, or resolves to the server's challenge for a scope that the caller lacks. */
  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    for (const message of messages) this.guard.check(message)
    const authInfo = authInfoOf(caller)
    for (const request of messages.filter(isRequest) as JSONRPCRequest[]) {
      const challenge = await this.#findScopeChallenge?.({ request, authInfo })
      if (challenge !== undefined) return challengeFrame(challenge, authInfo)
    }
  }

  /** Hands the server a request, with `params` in place of its own. */
  deliverCall (call: Call, params: JsonObject | undefined): void {
    if (this.#isClosed) {
      // If the server closed itself while it opened, nobody was there yet to hear of that.
      this.session?.end()
      return call.abort()
    }
    const id = ++this.#lastId
    this.#calls.set(id, call)
    call.onAbort = (reason) => {
      const params = { requestId: id, reason }
      this.#hand({ jsonrpc: '2.0', method: 'notifications/cancelled', params })
      // Until the call has ended, its handler can still withdraw its requests to the client.
      setImmediate(() => this.#calls.delete(id))
    }
    const extra = this.#extraFor(call.caller)
    extra.closeSSEStream = call.group.pause
    const { method } = call.message
    this.guard.dispatch(call, () => this.#hand({ jsonrpc: '2.0', id, method, params }, extra))
  }

  /** Hands the server a notification or a response. */
  deliver (message: JSONRPCMessage, caller: Caller): void {
    this.#hand(this.#withServerId(message), this.#extraFor(caller))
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
    const json = JSON.stringify(this.#withClientId(message))
    if (options?.relatedRequestId === undefined) return this.session?.send(json)
    const call = this.#calls.get(options.relatedRequestId)
    if (call !== undefined) return call.send(json)
    if ('id' in message) throw new Error('The call has ended, so its client cannot be asked.')
    return nextTurn()
  }

  async close (): Promise<void> {
    if (this.#isClosed) return
    this.#isClosed = true
    for (const call of this.#calls.values()) call.abort()
    // The server's own code may close it.
    this.session?.end()
    this.onclose?.()
  }

  closeSoon (): void {
    this.close().catch((error: unknown) => this.guard.onError(error))
  }

  /** No SDK's `onmessage` throws or rejects, but one that was written by hand may. */
  #hand (message: JSONRPCMessage, extra?: MessageExtraInfo): void {
    const fail = (error: unknown): void => {
      const call = isRequest(message) ? this.#take(message.id) : undefined
      if (call === undefined) this.guard.onError(error)
      else call.fail(error)
    }
    try {
      if (this.onmessage === undefined) throw new Error('The server has set no onmessage.')
      const work: unknown = this.onmessage(message, extra)
      if (work instanceof Promise) work.catch(fail)
    } catch (error) {
      fail(error)
    }
  }

  #take (id: unknown): Call | undefined {
    const call = this.#calls.get(id)
    this.#calls.delete(id)
    return call
  }

  #respond (response: Exclude<JSONRPCMessage, { method: string }>): void {
    const call = this.#take(response.id)
    if (call === undefined) return
    const isSessionless = this.session === undefined && call.message.method === 'initialize'
    this.guard.respond(call, isSessionless ? withoutAnnouncements(response) : response)
  }

  #extraFor (caller: Caller): MessageExtraInfo & { requestInfo: RequestInfo } {
    return {
      request: lazyWebRequest(caller),
      requestInfo: new RequestInfo(caller),
      authInfo: authInfoOf(caller),
      closeStandaloneSSEStream: this.session?.pauseStream
    }
  }

  /** Takes the prefix off a client's response. One without it matches no request. */
  #withServerId (message: JSONRPCMessage): JSONRPCMessage {
    const prefix = this.#requestPrefix
    if (prefix === undefined || 'method' in message) return message
    const id = String(message.id)
    return { ...message, id: id.startsWith(prefix) ? Number(id.slice(prefix.length)) : -1 }
  }

  #withClientId (message: Extract<JSONRPCMessage, { method: string }>): JSONRPCMessage {
    const prefix = this.#requestPrefix
    if (prefix === undefined) return message
    if ('id' in message) return { ...message, id: prefix + message.id }
    if (message.method !== 'notifications/cancelled') return message
    const requestId = prefix + message.params?.requestId
    return { ...message, params: { ...message.params, requestId } }
  }
}

/** With no session there is no stream on which changes could be announced. */
function withoutAnnouncements<Response extends JSONRPCMessage> (response: Response): Response {
  if (!('result' in response) || !isObject(response.result)) return response
  const capabilities = { ...objectOrEmpty(response.result.capabilities) }
  for (const list of LIST_NAMES) {
    const { listChanged, subscribe, ...rest } = objectOrEmpty(capabilities[list])
    if (list in capabilities) capabilities[list] = rest
  }
  return { ...response, result: { ...response.result, capabilities } }
}
