import type { AuthInfo } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { Sink } from '../answer/sink.js'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'
import { objectOrEmpty } from '../protocol/json.js'

export const SESSION_HEADER = 'mcp-session-id'

/** A request as the SDK needs it. It is plain data, so that it can be relayed to another instance. */
export interface Exchange {
  method: string
  url: string
  headers: Record<string, string>
  body: unknown
  authInfo: AuthInfo | undefined
}

/** Who is waiting for an exchange. */
export interface Caller {
  sink: Sink
  log: FastifyBaseLogger
  /** Absent when another instance received the request. */
  request?: FastifyRequest
}

// A property, because a WeakMap would carry each call's objects through V8's young collections.
const kCaller = Symbol('mcp.caller')

export function callerOf (request: (Request & { [kCaller]?: Caller }) | undefined): Caller | undefined {
  return request?.[kCaller]
}

/** The SDK refuses header spellings that the endpoint has let in, so it gets the clean ones. */
export function toExchange (request: FastifyRequest, authInfo: AuthInfo | undefined): Exchange {
  const headers: Record<string, string> = {}
  for (const name in request.headers) {
    const value = request.headers[name]
    if (value !== undefined && !name.startsWith(':')) headers[name] = String(value)
  }
  headers.accept = 'application/json, text/event-stream'
  headers['content-type'] = 'application/json'
  for (const name of [PROTOCOL_VERSION_HEADER, SESSION_HEADER, 'mcp-method', 'mcp-name']) {
    if (headers[name] === undefined || (name === 'mcp-name' && headers[name] === nameIn(request.body))) continue
    const value = headerValue(headers[name])
    if (value === null) delete headers[name]
    else headers[name] = value
  }
  return { method: request.method, url: `${request.protocol}://${request.host}${request.url}`, headers, body: request.body, authInfo }
}

function nameIn (body: unknown): unknown {
  const { name, uri } = objectOrEmpty(objectOrEmpty(body).params)
  return name ?? uri
}

/** Bodiless: the SDK is handed the body already parsed. */
export function toWebRequest ({ method, url, headers }: Exchange, caller: Caller): Request {
  let request: Request
  try {
    request = new Request(url, { method })
  } catch {
    // The URL holds the client's Host header, which Node has not checked.
    request = new Request('http://localhost/', { method })
  }
  // The constructor's own conversion of headers is slower.
  for (const name in headers) request.headers.append(name, headers[name] as string)
  return Object.assign(request, { [kCaller]: caller })
}
