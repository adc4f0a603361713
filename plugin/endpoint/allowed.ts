import type { FastifyRequest } from 'fastify'
import type { Allowed } from '../../types/endpoint.js'

export type Allows = (value: string, request: FastifyRequest) => boolean

const LOOPBACK_ORIGIN = /^https?:\/\/(?:localhost|127(?:\.(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3}|\[::1\])(?::\d{1,5})?$/i

export function isOrigin (text: string): boolean {
  return /^[^/]+:\/\/[^/?#@*\s]+\/?$/.test(text) && URL.canParse(text)
}

export function isHostName (text: string): boolean {
  return /^(?:[\w.-]+|\[[\da-f:.]+\])$/i.test(text)
}

export function allowsOrigin (allowed: Allowed = (origin) => LOOPBACK_ORIGIN.test(origin)): Allows {
  return allows(allowed, (entry) => {
    // As a browser writes it. `URL.origin` will not do: it is "null" for an extension's scheme.
    const { protocol, host } = new URL(entry)
    return `${protocol}//${host}`
  })
}

export function allows (allowed: Allowed, normalize = (entry: string): string => entry): Allows {
  // Only `true` passes: the promise of an async function would let everyone in.
  if (typeof allowed === 'function') return (value, request) => allowed(value, request) === true
  const entries = new Set(allowed.map((entry) => normalize(entry).toLowerCase()))
  return (value) => entries.has(value.toLowerCase())
}
