import type { FastifyReply } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import { refuse, sendJson } from '../endpoint/refuse.js'
import { stateOf } from '../endpoint/request-state.js'
import { errorResponse, idOf, requestIds } from '../protocol/messages.js'
import { EventStream } from './event-stream.js'
import { interrupted, type Part, type Sink } from './sink.js'

/** Gives the lines that go before an event's data. */
export type EventFields = (pending: ReadonlySet<RequestId>) => string

/**
 * The answer to one HTTP request: JSON if it holds only responses, else an event stream.
 * However it ends, no request in it is left without a response.
 */
export class Answer implements Sink {
  /** The status of a JSON answer. */
  status = 200
  /** A stream that stays open for notifications, as opposed to a call that will finish. */
  standing = false
  eventFields: EventFields | undefined
  #state: 'open' | 'complete' | 'dropped' = 'open'
  #stream: EventStream | undefined
  readonly #pending: Set<RequestId>
  readonly #responses: string[] = []
  readonly #dropListeners: Array<() => void> = []

  constructor (readonly reply: FastifyReply) {
    this.#pending = new Set(requestIds(reply.request.body))
  }

  get isOpen (): boolean {
    return this.#state === 'open'
  }

  get isStreaming (): boolean {
    return this.isOpen && this.#stream !== undefined
  }

  put (part: Part): void {
    if (!this.isOpen) return
    switch (part.type) {
      case 'whole':
        this.#state = 'complete'
        // A GET that is already streaming can only end.
        if (this.#stream !== undefined) this.#stream.finish()
        else this.reply.code(part.status).headers(part.headers).send(part.text || undefined)
        return
      case 'open':
        // A caller that did not ask for a stream by name, such as curl, gets JSON if that can carry the answer.
        if (this.standing || this.reply.request.headers.accept?.includes('text/event-stream')) this.#openStream()
        return
      case 'message':
        return this.#addMessage(part)
      case 'refusal':
        return this.#refuse(part.refusal)
      case 'end':
        if (this.#pending.size > 0) return this.#refuse(interrupted('The server ended the exchange before it answered.'))
        this.#state = 'complete'
        return this.#finish()
    }
  }

  async drained (): Promise<void> {
    await this.#stream?.drained()
  }

  onDrop (listener: () => void): void {
    if (this.#state === 'dropped') listener()
    else this.#dropListeners.push(listener)
  }

  /** The connection has closed, which cuts short an answer that is still open. */
  disconnected (): void {
    this.#stream?.destroy()
    if (this.isOpen) this.#drop()
  }

  #addMessage ({ json, id, cancelled }: Part & { type: 'message' }): void {
    if (id !== undefined) this.#pending.delete(id)
    if (id !== undefined && this.#stream === undefined) this.#responses.push(json)
    else this.#addEvent(this.#openStream(), cancelled ? undefined : json)
  }

  #openStream (): EventStream {
    if (this.#stream !== undefined) return this.#stream
    const stream = this.#stream = new EventStream(this.reply)
    this.#addEvent(stream, undefined)
    for (const json of this.#responses) this.#addEvent(stream, json)
    return stream
  }

  #addEvent (stream: EventStream, json: string | undefined): void {
    const fields = this.eventFields?.(this.#pending) ?? ''
    if (json !== undefined) stream.add(`event: message\n${fields}data: ${json}\n\n`)
    // Revision 2025-11-25 brought events that only set an id. Earlier clients fail to parse them.
    else if (fields !== '' && this.reply.request.mcpVersion === '2025-11-25') stream.add(`${fields}data: \n\n`)
  }

  #refuse (refusal: Refusal): void {
    const { code, message, data } = refusal.body.error
    if (this.#stream === undefined && this.#responses.length === 0) {
      refuse(this.reply, { ...refusal, body: errorResponse(idOf(this.reply.request.body), code, message, data) })
    } else {
      stateOf(this.reply.request).mcpRefusal = refusal.reason
      for (const id of this.#pending) this.#addMessage({ type: 'message', id, json: JSON.stringify(errorResponse(id, code, message, data)) })
      this.#finish()
    }
    this.#drop()
  }

  #finish (): void {
    const responses = this.#responses.join(',')
    if (this.#stream !== undefined) this.#stream.finish()
    else if (responses === '') this.reply.code(202).send()
    else sendJson(this.reply, this.status, Array.isArray(this.reply.request.body) ? `[${responses}]` : responses)
  }

  #drop (): void {
    this.#state = 'dropped'
    for (const listener of this.#dropListeners) listener()
  }
}
