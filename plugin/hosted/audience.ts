// A program on stdio has one pipe for all its calls, and seldom says which a message belongs to.

import type { Scope } from '../call/backend.js'
import type { Call } from '../call/call.js'
import { NOBODY, type Notification, type Question, type Recipient } from '../call/recipient.js'
import { Owners } from '../eras/owners.js'
import { METHOD_NOT_FOUND } from '../protocol/codes.js'
import { eventOf } from '../protocol/events.js'
import { METHODS_THAT_MAY_ASK } from '../protocol/input-requests.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'

const UNCERTAIN = 'Several callers are using this server, so there is no telling whom to ask.'

/** Takes the messages of an upstream that name no call, and finds a client for each. */
export class Audience implements Recipient {
  readonly #calls = new Set<Call>()
  readonly #owners: Owners
  /** Requests for roots that came with no call to carry them, as they do after `initialize`. */
  readonly #waiting = new Set<(call: Call) => Promise<void>>()

  constructor (private readonly scope: Scope, private readonly session: Recipient) {
    this.#owners = new Owners(scope)
  }

  async during (call: Call, work: () => Promise<JsonObject>): Promise<JsonObject> {
    // It lasts for as long as anyone listens, and all its messages name it.
    if (call.method === 'subscriptions/listen') return work()
    if (hasRoots(call)) for (const askOn of this.#waiting) await askOn(call)
    return this.#owners.during(call, () => {
      this.#calls.add(call)
      return work().finally(() => this.#calls.delete(call))
    })
  }

  notify (notification: Notification): Promise<void> {
    const { method, params } = notification
    if (eventOf(method, params) !== undefined) return this.session.notify(notification)
    const calls = [...this.#calls]
    const call = this.#owners.isOne ? carrierIn(calls) ?? calls.at(-1) : undefined
    return (call?.recipient ?? this.#ownSession()).notify(notification)
  }

  async ask (question: Question): Promise<JsonObject> {
    if (!this.#owners.isOne) throw new JsonRpcError(METHOD_NOT_FOUND, UNCERTAIN)
    return this.#askAmong([...this.#calls], question)
  }

  /** A call that began after the question cannot be its cause, and may be another owner's. */
  async #askAmong (calls: Call[], question: Question): Promise<JsonObject> {
    const call = carrierIn(calls.filter((it) => this.#calls.has(it)))
    const isForRoots = question.method === 'roots/list'
    if (call === undefined) {
      const mayWait = isForRoots && this.scope !== 'process'
      return mayWait ? this.#waitForCall(question) : this.#ownSession().ask(question)
    }
    if (isForRoots && !hasRoots(call)) return NOBODY.ask(question)
    return call.ask(question).catch((error: unknown) => {
      // Its carrier has ended without the answer, so the question was about something else.
      if (this.#calls.has(call) || call.abortReason || question.signal?.aborted) throw error
      return this.#askAmong(calls, question)
    })
  }

  #ownSession (): Recipient {
    return this.scope === 'session' ? this.session : NOBODY
  }

  /** A client may hold no GET stream, so the next call takes over if that has brought no answer. */
  #waitForCall (question: Question): Promise<JsonObject> {
    const withdrawal = new AbortController()
    return new Promise((resolve, reject) => {
      const stop = (): void => {
        this.#waiting.delete(askOn)
        withdrawal.abort()
      }
      const askOn = (call: Call): Promise<void> => {
        stop()
        return call.ask(question).then(resolve, reject)
      }
      this.#waiting.add(askOn)
      question.signal?.addEventListener('abort', stop)
      this.#ownSession().ask({ ...question, signal: withdrawal.signal })
        .then((answer) => { stop(); resolve(answer) }, () => {})
    })
  }
}

/** The call on whose stream a message goes: the newest of those that may ask. */
function carrierIn (calls: Call[]): Call | undefined {
  return calls.findLast(({ method }) => METHODS_THAT_MAY_ASK.includes(method))
}

/** A translated call has lost the envelope that had its client's capabilities. */
function hasRoots ({ method, original: { settings } }: Call): boolean {
  return METHODS_THAT_MAY_ASK.includes(method) && settings.capabilities?.roots !== undefined
}
