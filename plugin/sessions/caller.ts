import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { ResponseSink } from '../http/sink.js'
import type { Line, SessionAccess } from './cluster.js'
import type { CallWatcher } from './watcher.js'

export const SESSION_HEADER = 'mcp-session-id'

/** Whether a client's text could be the id of a session, a held call or a task. */
export function isRandomId (text: string): boolean {
  return /^[\da-f-]{36}$/.test(text)
}

/** An HTTP request as plain data. It is part of the cluster's message format. */
export interface SerializedRequest {
  readonly method: string
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly body: unknown
  /** What the `authInfo` option returned. */
  readonly authInfo: unknown
  /** Whether the client gets an event stream, with the event ids that the session gives it. */
  readonly isResumable?: boolean
  /** The id of the last event that the client has, if it asks for the rest of that stream. */
  readonly resumeAfter?: string
}

/** Whoever waits for the response to an HTTP request. */
export interface Caller {
  readonly sent: SerializedRequest
  readonly sink: ResponseSink
  readonly log: FastifyBaseLogger
  /** Absent when another instance received the request. */
  readonly request?: FastifyRequest
  readonly watcher?: CallWatcher
  /** To the instance that received the request, if that is another one and has asked for it. */
  readonly line?: Line
  /** Who sent a modern request that another instance received. */
  readonly access?: SessionAccess
  readonly tenant?: string
}

export interface LocalCaller extends Caller {
  readonly request: FastifyRequest
}

/** A request that this instance received. Most calls never ask for its URL and headers. */
export class ReceivedRequest implements SerializedRequest {
  readonly method: string
  body: unknown
  authInfo: unknown
  isResumable = false
  resumeAfter: string | undefined
  #headers: Record<string, string> | undefined

  constructor (private readonly request: FastifyRequest) {
    this.method = request.method
    this.body = request.body
  }

  get url (): string {
    const { protocol, host, url } = this.request
    return `${protocol}://${host}${url}`
  }

  get headers (): Record<string, string> {
    return (this.#headers ??= cleanHeaders(this.request))
  }

  toJSON (): SerializedRequest {
    const { method, url, headers, body, authInfo, isResumable, resumeAfter } = this
    return { method, url, headers, body, authInfo, isResumable, resumeAfter }
  }
}

/**
 * The endpoint lets in spellings of headers that the SDK's own HTTP code refuses, such as a value
 * that a proxy has repeated. That code serves modern calls, and sessions in earlier releases.
 */
function cleanHeaders ({ headers: sent, body }: FastifyRequest): Record<string, string> {
  const headers: Record<string, string> = {}
  for (const name in sent) {
    const value = sent[name]
    if (value !== undefined && !name.startsWith(':')) headers[name] = String(value)
  }
  headers.accept = 'application/json, text/event-stream'
  headers['content-type'] = 'application/json'

  const { name: target, uri } = objectOrEmpty(objectOrEmpty(body).params)
  for (const name of [PROTOCOL_VERSION_HEADER, SESSION_HEADER, 'mcp-method', 'mcp-name']) {
    // A tool may really be named "a, a".
    if (name === 'mcp-name' && headers[name] === (target ?? uri)) continue
    const value = headerValue(headers[name])
    if (value !== null) headers[name] = value
    else if (name in headers) delete headers[name]
  }
  return headers
}
