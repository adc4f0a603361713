import type { FastifyRequest } from 'fastify'

export type Headers = Record<string, string | string[] | undefined>

/** With these and the socket's address, Fastify finds the same `ip` and `protocol` again. */
const OF_THE_CALLER = ['x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'user-agent']
/** These speak of the MCP message or its response, and would be false of the route's. */
const OF_THE_MESSAGE = /^(content-.*|transfer-encoding|accept|accept-encoding|connection|upgrade)$/i

export function isForwardable (name: unknown): boolean {
  return typeof name === 'string' && /^[\w!#$%&'+.^`|~-]+$/.test(name) && !OF_THE_MESSAGE.test(name)
}

/** The names of the headers that a route can get from the MCP request. */
export function carriedHeaders (forwardHeaders: readonly string[] = ['authorization']): string[] {
  return [...OF_THE_CALLER, 'host', ...forwardHeaders]
}

export function headersFrom (caller: FastifyRequest, forwardHeaders?: readonly string[]): Headers {
  const { headers: given } = caller
  const headers: Headers = {
    accept: 'application/json, */*;q=0.8',
    'accept-encoding': 'identity',
    // HTTP/2 has this in place of `host`.
    host: given[':authority'] ?? 'localhost'
  }
  // A token that the endpoint has checked was issued for it alone, and a route might pass it on.
  // https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#access-token-privilege-restriction
  for (const name of carriedHeaders(forwardHeaders ?? (caller.mcpAuth ? [] : undefined))) {
    if (given[name] !== undefined) headers[name] = given[name]
  }
  return headers
}
