// A request and a response with no connection, for `app.routing`. With `app.inject`, a call misses
// its speed target, and there is no public way to mark its request.
import { EventEmitter } from 'node:events'
import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { Readable } from 'node:stream'
import type { Headers } from './headers.js'

/** It has the caller's address. Settings do nothing, since the connection is not the route's. */
class LocalSocket extends EventEmitter {
  readonly remoteAddress: string | undefined
  readonly remotePort: number | undefined
  readonly encrypted: boolean | undefined

  constructor (caller: Socket & { encrypted?: boolean }) {
    super()
    this.remoteAddress = caller.remoteAddress
    this.remotePort = caller.remotePort
    this.encrypted = caller.encrypted
  }

  setTimeout (): this { return this }
  setNoDelay (): this { return this }
  setKeepAlive (): this { return this }
}

export interface RequestData {
  method: string
  url: string
  headers: Headers
  payload: Buffer | undefined
}

export class LocalRequest extends Readable {
  readonly httpVersion = '1.1'
  readonly httpVersionMajor = 1
  readonly httpVersionMinor = 1
  readonly complete = true
  readonly method: string
  readonly url: string
  readonly headers: Headers
  readonly socket: LocalSocket
  aborted = false

  constructor ({ method, url, headers, payload }: RequestData, caller: Socket) {
    // Routes take `close` to mean that their client has left, so the body's end must not emit it.
    super({ autoDestroy: false })
    this.method = method
    this.url = url
    this.headers = headers
    this.socket = new LocalSocket(caller)
    if (payload !== undefined) this.push(payload)
    this.push(null)
  }

  get rawHeaders (): string[] {
    return Object.entries(this.headers).flatMap(([name, value]) => [name, String(value)])
  }
}

export interface ResponseReader {
  onData (chunk: Uint8Array): void
  onEnd (): void
  onDestroy (error: Error | undefined): void
}

export class LocalResponse extends ServerResponse {
  readonly #reader: ResponseReader

  constructor (request: LocalRequest, reader: ResponseReader) {
    super(request as unknown as IncomingMessage)
    this.#reader = reader
    // Node keeps the headers of `writeHead` for `getHeader` only if one was set before.
    this.setHeader('connection', 'close')
  }

  override write (chunk: unknown, encoding?: unknown, callback?: unknown): boolean {
    const isOpen = this.#take(chunk, encoding)
    const done = callback ?? encoding
    if (typeof done === 'function') process.nextTick(done)
    return isOpen
  }

  override end (...args: unknown[]): this {
    const done = args.find((it) => typeof it === 'function')
    if (!this.#take(args[0] === done ? undefined : args[0], args[1])) return this
    this.finished = true
    process.nextTick(() => {
      this.#reader.onEnd()
      this.emit('finish')
      done?.()
      this.destroy()
    })
    return this
  }

  override destroy (error?: Error): this {
    if (this.destroyed) return this
    this.destroyed = true
    if (!this.finished) {
      // Fastify would wait forever for a destroyed response to close, and keep a late stream open.
      this.on('pipe', (source: Readable) => source.destroy())
      this.#reader.onDestroy(error)
    }
    process.nextTick(() => this.emit('close'))
    return this
  }

  /** Returns whether the response is still open. */
  #take (chunk: unknown, encoding: unknown): boolean {
    if (this.finished || this.destroyed) return false
    if (!this.headersSent) this.writeHead(this.statusCode)
    if (typeof chunk === 'string') {
      const name = typeof encoding === 'string' ? encoding as BufferEncoding : undefined
      this.#reader.onData(Buffer.from(chunk, name))
    } else if (chunk instanceof Uint8Array) {
      // A writer may use its buffer again.
      this.#reader.onData(Buffer.from(chunk))
    } else if (chunk !== undefined && chunk !== null) {
      this.destroy(new TypeError('A route can write only strings and bytes.'))
    }
    return !this.destroyed
  }
}
