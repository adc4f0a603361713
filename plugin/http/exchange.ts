import type { FastifyBaseLogger, FastifyReply, FastifyRequest } from 'fastify'
import { Call } from '../call/call.js'
import type { Caller, Identity, LegSettings } from '../call/caller.js'
import { Cancelled } from '../call/errors.js'
import { Refused } from '../endpoint/refuse.js'
import { andThen } from '../protocol/attempt.js'
import type { JsonObject } from '../protocol/json.js'
import { isRequest, messagesOf } from '../protocol/messages.js'
import { ReceivedRequest } from './received-request.js'
import type { ResponseSink } from './sink.js'
import { ResponseWriter } from './writer.js'

/** One HTTP request and its response. This instance may have received it, or another one. */
export interface Exchange extends Caller {
  readonly sink: ResponseSink
  /** One for each request in the body that is still to be served. */
  calls: Call[]
}

export function callsOf (caller: Caller): Call[] {
  const { body } = caller.sent
  if (!Array.isArray(body)) return isRequest(body) ? [new Call(body, caller)] : []
  return body.filter(isRequest).map((request) => new Call(request, caller))
}

/** Goes through the messages of a POST in their order. */
export function forEachMessage (
  { sent, calls }: Exchange, onCall: (call: Call) => void, onOther: (message: JsonObject) => void
): void {
  let next = 0
  for (const message of messagesOf(sent.body)) {
    if (message === calls[next]?.message) onCall(calls[next++] as Call)
    else onOther(message as JsonObject)
  }
}

export type Identify = (exchange: HttpExchange) => Identity | Promise<Identity>

/**
 * An exchange whose response this instance writes. It is a class because V8 may decide to make the
 * objects of a literal in its old space, where a dead one keeps its whole request alive.
 */
export class HttpExchange implements Exchange {
  readonly sent: ReceivedRequest
  readonly sink: ResponseWriter
  readonly log: FastifyBaseLogger
  calls: Call[] = []
  tenant: string | undefined
  #identity: Identity | Promise<Identity> | undefined

  constructor (
    readonly leg: LegSettings,
    readonly request: FastifyRequest,
    reply: FastifyReply,
    private readonly findIdentity: Identify
  ) {
    this.sent = new ReceivedRequest(request)
    this.sink = new ResponseWriter(reply)
    this.log = request.log
  }

  /** Empty until `identify` has found one. */
  get owner (): string {
    return (this.#identity as Partial<Identity> | undefined)?.owner ?? ''
  }

  identify (): Identity | Promise<Identity> {
    return (this.#identity ??= andThen(this.findIdentity(this), (identity) =>
      (this.#identity = identity)))
  }

  /** Calls `listener` if the response is cut short, by a disconnect or by a refusal. */
  onDrop (listener: (reason: Error) => void): void {
    const { sink } = this
    sink.onDrop(() => {
      listener(sink.refusal ? new Refused(sink.refusal) : new Cancelled('The connection closed.'))
    })
  }
}
