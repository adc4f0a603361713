import type { Wire } from '../hosted/wire.js'
import { INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR } from '../protocol/codes.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { isRequest } from '../protocol/messages.js'
import { CLAIM_KEY } from '../protocol/meta.js'

export const MAX_LINE_BYTES = 16 * 2 ** 20

/** Gives each line of a client on stdio to the wire of its era. */
export class Lines {
  readonly #modern: Wire
  #session: Wire | undefined
  /** On HTTP a request could overtake the handshake, which on a pipe it cannot. */
  #handshake: Promise<unknown> = Promise.resolve()
  /** The requests that wait for an answer, by their ids. */
  readonly #running = new Map<unknown, { wire: Wire, answered: Promise<void> | undefined }>()

  constructor (
    private readonly newWire: () => Wire, private readonly write: (message: object) => void
  ) {
    this.#modern = newWire()
  }

  take (line: string, isCut: boolean): void {
    if (isCut) return this.#refuse(INVALID_REQUEST, 'A message has at most 16 MiB.')
    let message: unknown
    try {
      message = JSON.parse(line)
    } catch {
      return this.#refuse(PARSE_ERROR, 'Each line must be one JSON-RPC message.')
    }
    if (!isObject(message)) this.#refuse(INVALID_REQUEST, 'A message must be an object.')
    else if (isRequest(message)) this.#request(message)
    else this.#tell(message)
  }

  answered (): Promise<unknown> {
    return Promise.all(Array.from(this.#running.values(), ({ answered }) => answered))
  }

  async close (): Promise<void> {
    this.#running.clear()
    await Promise.all([this.#modern.close(), this.#session?.close()])
  }

  #request (message: JsonObject): void {
    const { id, method, params } = message
    const isModern = CLAIM_KEY in objectOrEmpty(objectOrEmpty(params)._meta)
    const begins = !isModern && method === 'initialize'
    if (begins) {
      this.#session?.close()
      this.#session = this.newWire()
    }
    const wire = isModern ? this.#modern : this.#session
    if (wire === undefined) {
      if (method === 'ping') return this.write({ jsonrpc: '2.0', id, result: {} })
      return this.#refuse(INVALID_REQUEST, 'Send initialize, or name a revision in _meta.', id)
    }

    const answered = this.#handshake.then(() => wire.send(message)).catch((error: Error) => {
      // A request that was cancelled gets no response.
      if (this.#running.has(id)) this.#refuse(INTERNAL_ERROR, error.message, id)
    }).finally(() => this.#running.delete(id))
    const isEndless = method === 'subscriptions/listen'
    this.#running.set(id, { wire, answered: isEndless ? undefined : answered })
    if (begins) this.#handshake = answered
  }

  #tell (message: JsonObject): void {
    const { method, params } = message
    const cancelled = method === 'notifications/cancelled' && objectOrEmpty(params).requestId
    const wire = this.#running.get(cancelled)?.wire ?? this.#session
    this.#running.delete(cancelled)
    const sent = this.#handshake.then(() => wire?.send(message)).catch(() => {})
    if (method === 'notifications/initialized') this.#handshake = sent
  }

  #refuse (code: number, message: string, id: unknown = null): void {
    this.write({ jsonrpc: '2.0', id, error: { code, message } })
  }
}
