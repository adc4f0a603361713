import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'

const KEEP_ALIVE_MS = 15_000
/** Characters that may wait for a reader before its connection is cut. */
const MAX_BACKLOG = 16 * 1024 * 1024

/** Server-sent events through `reply.send`, so that CORS headers and `onSend` hooks apply. */
export class EventStream extends Readable {
  // Fastify holds the headers back until the first chunk.
  readonly #frames = [': open\n\n']
  /** Characters in `#frames`. */
  #backlog = this.#frames.join('').length
  #wanted = false
  #ending = false
  #caughtUp: Promise<void> | undefined
  #resolveCaughtUp: (() => void) | undefined
  readonly #keepAlive = setInterval(() => this.#backlog === 0 && this.add(': keep-alive\n\n'), KEEP_ALIVE_MS).unref()

  constructor (private readonly reply: FastifyReply) {
    super()
    // The one switch that @fastify/compress obeys for a single response, whatever its `customTypes`.
    reply.request.headers['x-no-compression'] = 'true'
    reply.code(200).headers({
      'content-type': 'text/event-stream',
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no'
    }).send(this)
  }

  add (frame: string): void {
    if (this.#backlog > MAX_BACKLOG) {
      if (!this.destroyed) this.reply.log.warn('Cut off an MCP event stream whose reader is %d MiB behind', MAX_BACKLOG / 2 ** 20)
      this.destroy()
      this.reply.raw.destroy()
      return
    }
    this.#frames.push(frame)
    this.#backlog += frame.length
    this.#flush()
  }

  finish (): void {
    this.#ending = true
    clearInterval(this.#keepAlive)
    this.#flush()
  }

  async drained (): Promise<void> {
    if (this.#backlog < this.readableHighWaterMark || this.destroyed) return
    await (this.#caughtUp ??= new Promise((resolve) => { this.#resolveCaughtUp = resolve }))
  }

  override _read (): void {
    this.#wanted = true
    this.#flush()
  }

  override _destroy (error: Error | null, done: (error: Error | null) => void): void {
    clearInterval(this.#keepAlive)
    this.#resolveCaughtUp?.()
    done(error)
  }

  #flush (): void {
    if (this.#wanted && this.#backlog > 0) {
      // A little at a time: what has been pushed no longer counts towards the limit.
      let [chunk, count] = ['', 0]
      while (count < this.#frames.length && chunk.length < this.readableHighWaterMark) chunk += this.#frames[count++]
      this.#frames.splice(0, count)
      this.#backlog -= chunk.length
      this.#wanted = false
      this.push(chunk)
    }
    if (this.#backlog > 0) return
    this.#resolveCaughtUp?.()
    this.#caughtUp = undefined
    if (this.#ending) this.push(null)
  }
}
