import type { FastifyBaseLogger } from 'fastify'
import type { Call } from '../call/call.js'
import { Cancelled } from '../call/errors.js'
import { NOBODY, type Notification, type Recipient } from '../call/recipient.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { SUBSCRIPTION_ID_KEY } from '../protocol/meta.js'
import { UpstreamFault, type Wire, type WireUser } from './wire.js'

/** Questions that an upstream puts at once still arrive one by one. */
const GATHER_MS = 100

/** What a link needs of the connection that has it. */
export interface LinkOwner extends Pick<WireUser, 'log' | 'account' | 'giveWay' | 'ping'> {
  readonly timeout: number
  /** Who gets a message of the upstream. `call` is the one that it is about, if it says. */
  recipientFor (call: Call | undefined): Recipient
  onSilence (link: Link): void
  onLost (): void
}

interface Pending {
  call: Call
  timer: NodeJS.Timeout
  resolve (result: JsonObject): void
  reject (error: unknown): void
}

/** The JSON-RPC client on one wire. It turns calls into messages, and messages into results. */
export class Link implements WireUser {
  isOpen = true
  #isRetired = false
  #wire!: Wire
  /** By ids of our own, which are also the progress tokens. Clients repeat theirs. */
  readonly #pending = new Map<unknown, Pending>()
  #lastId = 0
  /** What withdraws each of the upstream's own requests. */
  readonly #questions = new Map<unknown, AbortController>()

  private constructor (private readonly owner: LinkOwner) {}

  static async open (owner: LinkOwner, connect: (user: WireUser) => Promise<Wire>): Promise<Link> {
    const link = new Link(owner)
    link.#wire = await connect(link)
    return link
  }

  get log (): FastifyBaseLogger { return this.owner.log }
  get account (): string { return this.owner.account }
  /** It is also busy between its start and its first request. */
  get isBusy (): boolean { return this.#pending.size > 0 || this.#lastId === 0 }

  giveWay (): void {
    this.owner.giveWay()
  }

  ping (): void {
    this.owner.ping()
  }

  /** It takes no more calls, and closes when those that it has have ended. */
  retire (): void {
    this.isOpen = false
    this.#isRetired = true
    if (this.#pending.size === 0) this.close()
  }

  readonly request = (call: Call): Promise<JsonObject> => new Promise((resolve, reject) => {
    const id = ++this.#lastId
    const { method } = call
    const timer = setTimeout(() => this.#timeOut(id), this.owner.timeout).unref()
    this.#pending.set(id, { call, timer, resolve, reject })
    this.#wire.send({ jsonrpc: '2.0', id, method, params: withToken(call.message.params, id) })
      .catch((error: unknown) => this.#take(id)?.reject(error))
    call.onAbort((reason) => this.#cancel(id, reason))
  })

  /** Nobody waits for the outcome of a notification or a response. */
  async send (message: object): Promise<void> {
    await this.#wire.send({ jsonrpc: '2.0', ...message }).catch(() => {})
  }

  receive (message: JsonObject, about?: unknown): void {
    const { id, method } = message
    if (typeof method !== 'string') return this.#settle(message)
    const params = isObject(message.params) ? message.params : undefined
    if (method === 'notifications/cancelled') {
      return this.#questions.get(params?.requestId)?.abort(params?.reason ?? '')
    }
    if (method === 'notifications/progress') return this.#progress({ method, params })

    const related = about ?? objectOrEmpty(params?._meta)[SUBSCRIPTION_ID_KEY]
    const pending = this.#pending.get(related)
    // Once it is acknowledged, a listen stream may be silent for ever.
    if (pending?.call.method === 'subscriptions/listen') clearTimeout(pending.timer)
    else pending?.timer.refresh()
    // What comes late for one call must not go to another.
    const isLate = related !== undefined && pending === undefined
    const recipient = isLate ? NOBODY : this.owner.recipientFor(pending?.call)
    if (id === undefined) recipient.notify({ method, params }).catch(() => {})
    else this.#ask(recipient, id, { method, params })
  }

  lost (fault: UpstreamFault): void {
    this.close(fault)
    this.owner.onLost()
  }

  close (fault = new UpstreamFault('The upstream server was closed.')): Promise<void> {
    this.isOpen = false
    for (const id of this.#pending.keys()) this.#take(id)?.reject(fault)
    for (const withdrawal of this.#questions.values()) withdrawal.abort(fault)
    return this.#wire.close()
  }

  #progress ({ method, params }: Notification): void {
    const pending = this.#pending.get(params?.progressToken)
    if (pending === undefined) return
    pending.timer.refresh()
    const { progressToken } = objectOrEmpty(pending.call.params._meta)
    if (progressToken === undefined) return
    pending.call.notify({ method, params: { ...params, progressToken } })
  }

  async #ask (recipient: Recipient, id: unknown, { method, params }: Notification): Promise<void> {
    if (method === 'ping') return this.send({ id, result: {} })
    const withdrawal = new AbortController()
    const { signal } = withdrawal
    this.#questions.set(id, withdrawal)
    const response = await recipient.ask({ method, params, signal, gatherFor: GATHER_MS }).then(
      (result) => ({ result }),
      ({ code = INTERNAL_ERROR, message, data }: JsonRpcError) =>
        ({ error: { code, message, data } }))
    this.#questions.delete(id)
    if (signal.aborted) return
    for (const { timer } of this.#pending.values()) timer.refresh()
    await this.send({ id, ...response })
  }

  /** What another program chose to send passes unchanged, its errors too. */
  #settle ({ id, result, error }: JsonObject): void {
    const pending = this.#take(id)
    if (isObject(result)) return pending?.resolve(result)
    const { code, message, data } = objectOrEmpty(error)
    pending?.reject(Number.isInteger(code) && typeof message === 'string'
      ? new JsonRpcError(code as number, message, data)
      : new UpstreamFault('The upstream server sent neither a result nor a valid error.'))
  }

  #timeOut (id: number): void {
    const { call, timer } = this.#pending.get(id) as Pending
    // The upstream may be waiting for a user.
    if (this.#questions.size > 0) {
      timer.refresh()
      return
    }
    const seconds = this.owner.timeout / 1000
    const fault = new UpstreamFault(`The upstream server said nothing for ${seconds} s about ` +
      `${call.method}. The call may have run in part or in full, and was not repeated.`)
    this.log.error(fault.message)
    call.abort(fault)
    this.owner.onSilence(this)
  }

  #cancel (requestId: number, cause: Error): void {
    const pending = this.#take(requestId)
    if (pending === undefined) return
    pending.reject(cause)
    if (pending.call.method === 'initialize') return
    const reason = cause instanceof Cancelled ? cause.reason : cause.message
    this.send({ method: 'notifications/cancelled', params: { requestId, reason } })
  }

  #take (id: unknown): Pending | undefined {
    const pending = this.#pending.get(id)
    this.#pending.delete(id)
    clearTimeout(pending?.timer)
    if (this.#isRetired) this.retire()
    return pending
  }
}

function withToken (params: JsonObject | undefined, progressToken: number): JsonObject | undefined {
  const meta = objectOrEmpty(params?._meta)
  if (meta.progressToken === undefined) return params
  return { ...params, _meta: { ...meta, progressToken } }
}
