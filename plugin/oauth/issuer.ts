import { trimTrailingSlash } from '../endpoint/options.js'
import { type JsonObject, objectOrEmpty, quote } from '../protocol/json.js'

const TIMEOUT = 3000
const MAX_BYTES = 1024 * 1024
const LOOPBACK_HOST = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/

export function isHttpUrl (value: unknown): value is string {
  return typeof value === 'string' && /^https?:\/\//i.test(value) && URL.canParse(value)
}

/**
 * Whether nobody on the network can change what this URL answers, and so plant keys of their own.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/security-considerations#communication-security
 */
export function isSecureUrl (value: unknown): value is string {
  return isHttpUrl(value) && (/^https:/i.test(value) || LOOPBACK_HOST.test(new URL(value).hostname))
}

/**
 * Asks the issuer where its keys are, at each place for metadata in the specification's order.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/authorization-server-discovery#authorization-server-metadata-discovery
 */
export async function discoverJwksUri (issuer: string): Promise<string> {
  const { origin, pathname } = new URL(issuer)
  const path = trimTrailingSlash(pathname)
  const urls = new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`
  ])
  const problems = []
  for (const url of urls) {
    try {
      return jwksUriIn(await fetchJson(url), url, issuer)
    } catch (error) {
      problems.push((error as Error).message)
    }
  }
  throw new Error(problems.join('; '))
}

function jwksUriIn (metadata: JsonObject, url: string, issuer: string): string {
  // https://www.rfc-editor.org/rfc/rfc8414#section-3.3
  if (metadata.issuer !== issuer) {
    throw new Error(`${url}: its issuer is ${quote(String(metadata.issuer))}, not ${quote(issuer)}`)
  }
  if (!isSecureUrl(metadata.jwks_uri)) throw new Error(`${url}: it has no https "jwks_uri"`)
  return metadata.jwks_uri
}

/** Follows no redirect, since one could lead to a host or scheme that nobody has checked. */
export async function fetchJson (url: string): Promise<JsonObject> {
  try {
    const response = await fetch(url, {
      headers: { accept: 'application/json, application/jwk-set+json' },
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT)
    })
    const text = await readText(response)
    if (response.status !== 200) throw new Error(`status ${response.status}`)
    return objectOrEmpty(JSON.parse(text))
  } catch (error) {
    // `fetch` says only "fetch failed", and keeps the reason in `cause`.
    const { message, cause } = error as Error
    throw new Error(`${url}: ${String(objectOrEmpty(cause).code ?? message)}`)
  }
}

async function readText (response: Response): Promise<string> {
  const chunks: Uint8Array[] = []
  let size = 0
  for await (const chunk of response.body ?? []) {
    size += chunk.length
    if (size > MAX_BYTES) throw new Error('the answer is over 1 MiB')
    chunks.push(chunk)
  }
  return new TextDecoder().decode(Buffer.concat(chunks))
}
