// Turns a call's arguments into a request that reaches one route and no other.
import type { IncomingHttpHeaders } from 'node:http'
import type { FastifyInstance, FastifyRequest, RouteOptions } from 'fastify'
import { type JsonObject, quote } from '../protocol/json.js'
import type { Input } from './input.js'
import type { Addresses } from './local-http.js'
import { fillPath, type PathPart } from './path.js'
import { CallRefused, misrouted } from './refusal.js'
import type { RouteRequest } from './route-call.js'

export interface Target {
  instance: FastifyInstance
  options: RouteOptions
  method: string
  path: PathPart[]
  input: Input
  contentType: string
  forwardHeaders: string[] | undefined
  /** The fields whose schemas want a boolean or a number, and not its text. */
  takingValues: Record<'params' | 'query', string[]>
}

/** A hook or a proxy that parses the URL would resolve these, however they are encoded. */
const DOT_SEGMENT = /\/\.\.?(\/|$)/
const LONE_SURROGATE = /\p{Surrogate}/u
/** With these and the socket's address, Fastify finds the same `ip` and `protocol` again. */
const OF_THE_CALLER = ['x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'user-agent']
/** These speak of the MCP message or its response, and would be false of the route's. */
const OF_THE_MESSAGE = /^(content-.*|transfer-encoding|accept|accept-encoding|connection|upgrade)$/i

export function buildRequest (
  target: Target, args: JsonObject, caller: FastifyRequest, addresses: Addresses
): RouteRequest {
  const { destinations, hasBodyFields, isOpen } = target.input
  const params: Record<string, string> = {}
  const query: string[] = []
  const fields: Array<[string, unknown]> = []
  const exact: RouteRequest['exact'] = { params: {}, query: {} }
  let body: unknown
  for (const [name, value] of Object.entries(args)) {
    const destination = destinations.get(name) ?? (isOpen ? { part: 'body', key: name } : undefined)
    if (destination === undefined) continue
    const { part, key } = destination
    if (key === undefined) {
      body = value
    } else if (part === 'body') {
      // In an open body, a further argument must not take the place of a renamed one.
      if (destinations.has(name)) fields.push([key, value])
      else fields.unshift([key, value])
    } else if (part === 'params') {
      if (!isScalar(value)) throw invalid(name, 'must be a string, a number or a boolean')
      params[key] = textOf(name, value)
      if (target.takingValues.params.includes(key)) exact.params[key] = value
    } else {
      const members = [value].flat()
      for (const member of members) {
        query.push(`${encodeURIComponent(key)}=${encodeURIComponent(textOf(name, member))}`)
      }
      const fitsUrl = members.every(isScalar) && (!Array.isArray(value) || value.length > 1)
      // The route's validator changes values in place, and a call may run again with the same ones.
      if (!fitsUrl || target.takingValues.query.includes(key)) {
        exact.query[key] = structuredClone(value)
      }
    }
  }

  const headers: IncomingHttpHeaders = {
    accept: 'application/json, */*;q=0.8',
    'accept-encoding': 'identity',
    // HTTP/2 has this in place of `host`.
    host: caller.headers[':authority'] as string | undefined ?? 'localhost'
  }
  // A token that the endpoint has checked was issued for it alone, and a route might pass it on.
  // https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#access-token-privilege-restriction
  for (const name of carriedHeaders(target.forwardHeaders ?? (caller.mcpAuth ? [] : undefined))) {
    const value = caller.headers[name]
    if (value !== undefined) headers[name] = value
  }
  const version = target.options.constraints?.version
  if (version !== undefined) headers['accept-version'] = version
  if (hasBodyFields) body = Object.fromEntries(fields)
  let payload: Buffer | undefined
  if (body !== undefined) {
    payload = Buffer.from(JSON.stringify(body))
    headers['content-type'] = target.contentType
    headers['content-length'] = String(payload.length)
  }
  const path = fillPath(target.path, params)
  checkRouting(target, path, params, headers.host as string)
  const url = query.length === 0 ? path : `${path}?${query.join('&')}`
  return { route: target.options, method: target.method, url, headers, payload, addresses, exact }
}

export function isForwardable (name: unknown): boolean {
  return typeof name === 'string' && /^[\w!#$%&'+.^`|~-]+$/.test(name) && !OF_THE_MESSAGE.test(name)
}

/** The names of the headers that a route can get from the MCP request. */
export function carriedHeaders (forwardHeaders: readonly string[] = ['authorization']): string[] {
  return [...OF_THE_CALLER, 'host', ...forwardHeaders]
}

/**
 * Asks the router, so that no hook runs for a path that leads elsewhere. It does not say which
 * route it found, so `RouteCall` makes sure of that when the request arrives.
 */
function checkRouting (
  { instance, options, method }: Target, url: string, params: Record<string, string>, host: string
): void {
  if (DOT_SEGMENT.test(url)) throw misrouted(options, 'a path cannot have "." or ".." as a segment')
  const constraints = { ...options.constraints, host }
  const found = instance.findRoute({ method, url, constraints })?.params
  const names = Object.keys(params)
  const isSame = found && Object.keys(found).length === names.length &&
    names.every((name) => found[name] === params[name])
  if (!isSame) throw misrouted(options, `the router does not read ${quote(url)} as meant`)
}

function isScalar (value: unknown): boolean {
  return typeof value !== 'object'
}

function textOf (name: string, value: unknown): string {
  const text = typeof value === 'string' ? value : JSON.stringify(value)
  if (LONE_SURROGATE.test(text)) throw invalid(name, 'must be well-formed Unicode')
  return text
}

function invalid (name: string, problem: string): CallRefused {
  return new CallRefused(`Invalid arguments: arguments/${name} ${problem}, as it goes into a URL`)
}
