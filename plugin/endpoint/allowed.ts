import type { FastifyRequest } from 'fastify'
import type { Allowed } from '../../types/endpoint.js'

/** The `allowedOrigins` or `allowedHosts` option as a function, whichever form it was given in. */
export type AllowPredicate = (value: string, request: FastifyRequest) => boolean

const OCTET = String.raw`(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
const LOOPBACK_HOST = String.raw`(?:localhost|127(?:\.${OCTET}){3}|\[::1\])`
const LOOPBACK_ORIGIN = new RegExp(String.raw`^https?://${LOOPBACK_HOST}(?::\d{1,5})?$`, 'i')

/** Whether `text` is a scheme, a host and perhaps a port, with no path, user or wildcard. */
export function isOrigin (text: string): boolean {
  return /^[^/]+:\/\/[^/?#@*\s]+\/?$/.test(text) && URL.canParse(text)
}

/** Whether `text` is a name, an IPv4 address or a bracketed IPv6 address, with no port. */
export function isHostName (text: string): boolean {
  return /^(?:[\w.-]+|\[[\da-f:.]+\])$/i.test(text)
}

export function allowsOrigin (allowed: Allowed = isLoopbackOrigin): AllowPredicate {
  return toPredicate(allowed, serializeOrigin)
}

export function toPredicate (
  allowed: Allowed, normalize = (entry: string): string => entry
): AllowPredicate {
  // Only `true` passes. An async function returns a promise, which would let everyone in.
  if (typeof allowed === 'function') return (value, request) => allowed(value, request) === true
  const entries = new Set(allowed.map((entry) => normalize(entry).toLowerCase()))
  return (value) => entries.has(value.toLowerCase())
}

function isLoopbackOrigin (origin: string): boolean {
  return LOOPBACK_ORIGIN.test(origin)
}

/**
 * Writes an origin as a browser sends it, with no default port and no final slash. `URL.origin`
 * will not do, because it is "null" for the scheme of a browser extension.
 */
function serializeOrigin (entry: string): string {
  const { protocol, host } = new URL(entry)
  return `${protocol}//${host}`
}
