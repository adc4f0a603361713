import type { Http2Session } from 'node:http2'
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance, FastifyReply } from 'fastify'
import { refusal } from '../classify/refusal.js'
import { refuse } from '../endpoint/refuse.js'
import { InvalidOption } from '../options/errors.js'
import { idOf } from '../protocol/messages.js'
import { Answer } from './answer.js'
import { interrupted } from './sink.js'

const POLL_MS = 10
/** How long the last bytes of answers get to leave, once the grace time is over. */
const FLUSH_MS = 500

/** Work beyond the open answers, which a shutdown waits for and then stops. */
export interface Backend {
  isBusy (): boolean
  stop (): Promise<void>
}

/** The open answers of one endpoint, and their end when the app closes. */
export class InFlight {
  isClosing = false
  readonly #answers = new Set<Answer>()
  readonly #http2Sessions = new Set<Http2Session>()

  constructor (leg: FastifyInstance, shutdownGrace: number | undefined, backend?: Backend) {
    // Fastify stops waiting for a preClose hook after `pluginTimeout`, and skips the hooks behind it.
    const { pluginTimeout } = leg.initialConfig
    const limit = pluginTimeout || Infinity
    const grace = shutdownGrace ?? Math.min(5000, limit / 2)
    if (shutdownGrace !== undefined && grace + FLUSH_MS >= limit) {
      throw new InvalidOption(`"shutdownGrace" must be over ${FLUSH_MS} ms below Fastify's pluginTimeout (${pluginTimeout}). Raise that too.`)
    }
    if (leg.initialConfig.http2) {
      leg.server.on('session', (session: Http2Session) => this.#http2Sessions.add(session.once('close', () => this.#http2Sessions.delete(session))))
    }
    // By `onClose`, Fastify is already waiting for the streams to end.
    leg.addHook('preClose', async () => this.#close(grace, backend))
  }

  /** Refuses a request that was still on its way to the handler when the shutdown began. */
  admits (reply: FastifyReply): boolean {
    if (!this.isClosing) return true
    const { raw, body } = reply.request
    if (raw.httpVersionMajor === 1) reply.header('connection', 'close')
    refuse(reply, refusal('shutting-down', 'The server is shutting down, and did not run this request. Send it again.', idOf(body)))
    return false
  }

  open (reply: FastifyReply): Answer {
    const answer = new Answer(reply)
    this.#answers.add(answer)
    onceClosed(reply, () => {
      this.#answers.delete(answer)
      answer.disconnected()
    })
    return answer
  }

  async #close (grace: number, backend: Backend | undefined): Promise<void> {
    this.isClosing = true
    const calls = (): Answer[] => [...this.#answers].filter(({ standing }) => !standing)
    await waitWhile(() => calls().length > 0 || backend?.isBusy() === true, grace)
    for (const call of calls()) call.put({ type: 'refusal', refusal: interrupted('The server shut down.') })
    await backend?.stop()
    // Lets the backend's last messages arrive.
    await sleep(0)
    for (const answer of this.#answers) answer.put({ type: 'end' })
    await waitWhile(() => this.#answers.size > 0, FLUSH_MS)
    for (const { reply } of this.#answers) reply.raw.destroy()
    // Before Node 24, an idle HTTP/2 session keeps the server from closing.
    for (const session of this.#http2Sessions) session.close()
  }
}

/** `request.signal` will not do: it aborts as soon as a POST's body has been read. */
function onceClosed ({ raw, request }: FastifyReply, listener: () => void): void {
  const { socket } = request.raw
  if (socket.destroyed) return listener()
  raw.on('close', listener)
  // A pipelined response has no socket until its turn, so it would miss a disconnect.
  if (raw.socket === null) {
    socket.once('close', listener)
    raw.once('socket', () => socket.off('close', listener))
  }
}

async function waitWhile (condition: () => boolean, ms: number): Promise<void> {
  const deadline = performance.now() + ms
  while (condition() && performance.now() < deadline) await sleep(POLL_MS)
}
