const LOOPBACK_HOST = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/

export function isHttpUrl (value: unknown): value is string {
  return typeof value === 'string' && /^https?:\/\//i.test(value) && URL.canParse(value)
}

/**
 * Whether nobody on the network can change what this URL answers, and so plant keys of their own.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/security-considerations#communication-security
 */
export function isSecureUrl (value: unknown): value is string {
  if (!isHttpUrl(value)) return false
  const { protocol, hostname } = new URL(value)
  return protocol === 'https:' || LOOPBACK_HOST.test(hostname)
}
