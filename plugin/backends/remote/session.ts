// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#streamable-http

import { setTimeout as sleep } from 'node:timers/promises'
import { PROTOCOL_VERSION_HEADER } from '../../classify/header.js'
import { UpstreamFault, type WireUser } from '../../hosted/wire.js'
import type { JsonObject } from '../../protocol/json.js'
import { SESSION_HEADER } from '../../protocol/messages.js'
import {
  describeStatus, type HttpRequest, isEventStream, type Position, readEvents, type Response, sendTo
} from './http.js'
import type { Target } from './target.js'

const RETRY = { least: 10, usual: 1000, most: 30_000 }
/** Some servers send the head of a GET stream only with its first event. */
const HEAD_MS = 500
/** How long a stream may go on after its answer. One that ends saves its socket for later. */
const LINGER_MS = 1000
const DELETE_MS = 2000

/** A user that cannot replace its wire needs only to take messages. */
export type User = Pick<WireUser, 'log' | 'receive'> & Partial<WireUser>

type Take = (message: JsonObject) => void

/** The HTTP requests to one remote, with what a handshake has added to them. */
export class Session {
  id: string | undefined
  revision: string | undefined

  constructor (private readonly target: Target) {}

  /** Only a modern request has `mirrors`. */
  async post (message: object, signal: AbortSignal, mirrors?: object): Promise<Response> {
    const accept = 'application/json, text/event-stream'
    const headers = { accept, 'content-type': 'application/json', ...mirrors }
    const body = JSON.stringify(message)
    const response = await this.#send({ method: 'POST', headers, body, signal })
    if (mirrors === undefined && (message as JsonObject).method === 'initialize') {
      this.id = response.headers[SESSION_HEADER] as string | undefined
    }
    return response
  }

  /** Reads a request's stream as far as its answer, and goes back for the rest if it ends. */
  async answerOn (
    first: Response, signal: AbortSignal, isAnswer: (message: JsonObject) => boolean
  ): Promise<JsonObject> {
    const position: Position = {}
    let response = first
    while (isEventStream(response)) {
      const outcome = await readUpTo(isAnswer, response, position)
      if ('answer' in outcome) return outcome.answer
      const { error = new UpstreamFault('The remote server ended its stream early.') } = outcome
      const canResume = this.revision !== undefined && position.lastId !== undefined
      if (!canResume || outcome.error instanceof UpstreamFault) throw error
      await pause(position, 0, signal)
      response = await this.#get(position, signal)
    }
    throw new UpstreamFault(`The call's stream broke off. ${describeStatus(response)}`)
  }

  /** Keeps the GET stream open until `signal` aborts. Resolves when the first is open. */
  listen (signal: AbortSignal, user: User): Promise<void> {
    return new Promise((resolve) => {
      setTimeout(resolve, HEAD_MS).unref()
      this.#listen(signal, user, resolve).catch(() => {})
    })
  }

  async end (): Promise<void> {
    if (this.id === undefined) return
    await this.#send({ method: 'DELETE', headers: {}, signal: AbortSignal.timeout(DELETE_MS) })
      .then((response) => response.destroy(), () => {})
  }

  async #listen (signal: AbortSignal, user: User, onHead: () => void): Promise<void> {
    const take: Take = (message) => user.receive(message)
    let position: Position = {}
    let wasOpen = false
    for (let failures = 0; ; failures++) {
      const response = await this.#get(position, signal).catch(() => undefined)
      onHead()
      if (response && isEventStream(response)) {
        failures = 0
        wasOpen = true
        // A message that was too large would come again.
        await readEvents(response, position, take).catch((error: unknown) => {
          if (error instanceof UpstreamFault) position = {}
        })
      } else if (response && !mayPass(response)) {
        // It offers no such stream, or has lost the session, or only the events that we ask for.
        if (position.lastId === undefined) return wasOpen ? user.ping?.() : undefined
        position = {}
      }
      await pause(position, failures, signal)
    }
  }

  async #get ({ lastId }: Position, signal: AbortSignal): Promise<Response> {
    const headers = { accept: 'text/event-stream', ...lastId && { 'last-event-id': lastId } }
    const response = await this.#send({ method: 'GET', headers, signal })
    return isEventStream(response) ? response : response.destroy()
  }

  /** Node takes the last of two spellings of a name, so the protocol's headers win. */
  #send (request: HttpRequest): Promise<Response> {
    const headers = { ...this.target.headers, ...request.headers }
    if (this.id !== undefined) headers[SESSION_HEADER] = this.id
    if (this.revision !== undefined) headers[PROTOCOL_VERSION_HEADER] = this.revision
    return sendTo(this.target.url, { ...request, headers, agent: this.target.agent })
  }
}

function readUpTo (
  isAnswer: (message: JsonObject) => boolean, response: Response, position: Position
): Promise<{ answer: JsonObject } | { error?: unknown }> {
  return new Promise((resolve) => {
    let linger: NodeJS.Timeout | undefined
    const take: Take = (message) => {
      if (!isAnswer(message)) return
      linger ??= setTimeout(() => response.destroy(), LINGER_MS).unref()
      resolve({ answer: message })
    }
    readEvents(response, position, take)
      .then(() => resolve({}), (error: unknown) => resolve({ error }))
      .finally(() => clearTimeout(linger))
  })
}

/** 409 says that the remote has not yet noticed the end of our last stream. */
function mayPass ({ statusCode }: Response): boolean {
  return [408, 409, 429].includes(statusCode) || statusCode >= 500
}

function pause (position: Position, failures: number, signal: AbortSignal): Promise<void> {
  const wanted = Math.max(position.retry ?? RETRY.usual, RETRY.least) * 2 ** failures
  return sleep(Math.min(wanted, RETRY.most), undefined, { signal })
}
