import { trimTrailingSlash } from '../endpoint/options.js'
import type { ProtectedResource } from '../endpoint/request-state.js'

export const WELL_KNOWN_PATH = '/.well-known/oauth-protected-resource'

const RESOURCE_URL = /^https?:\/\/[\w.:[\]-]+(?:\/[^?#\\\s\p{Cc}]*)?$/iu
const DOT_SEGMENT = /\/(?:\.|%2e){1,2}(?:\/|$)/i
const SCOPE_PARAMETER = /(?<= scope=")[^"]+/

/**
 * A resource may be built from the client's Host and path, so this is stricter than `URL`. That
 * lets a quote stand in a host, which would end a header's parameter, and it reads `/a/../b` as
 * `/b`, which would let a token for one tenant in under the name of another.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#canonical-server-uri
 */
export function isResourceUrl (value: unknown): value is string {
  if (typeof value !== 'string') return false
  return RESOURCE_URL.test(value) && !DOT_SEGMENT.test(value) && URL.canParse(value)
}

/** The URL that tokens are made for, and the challenges that send a client to its metadata. */
export class Resource implements ProtectedResource {
  readonly url: string
  readonly metadataPath: string
  readonly metadataUrl: string
  readonly #audiences: readonly unknown[]

  /** `text` has passed `isResourceUrl`, and `scopes` are those that every request needs. */
  constructor (text: string, readonly scopes: readonly string[]) {
    const { origin, pathname } = new URL(text)
    const path = trimTrailingSlash(pathname)
    this.url = text.endsWith('/') ? origin + pathname : origin + path
    // https://www.rfc-editor.org/rfc/rfc9728#section-3.1
    this.metadataPath = WELL_KNOWN_PATH + path
    this.metadataUrl = origin + this.metadataPath
    // Clients and issuers pass the URL through parsers that add or drop a final slash.
    this.#audiences = [origin + path, `${origin}${path}/`, text]
  }

  /** Whether a token's `aud`, one name or a list, names this resource. */
  isNamedBy (audience: unknown): boolean {
    if (!Array.isArray(audience)) return this.#audiences.includes(audience)
    return audience.some((name) => this.#audiences.includes(name))
  }

  /**
   * The value of `WWW-Authenticate`. It names the endpoint's own scopes too. A client that asks for
   * just what it names would otherwise come back with a token that the endpoint refuses.
   * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#runtime-insufficient-scope-errors
   */
  challenge (scopes: readonly string[], error = 'insufficient_scope'): string {
    const scope = this.#withOwnScopes(scopes)
    const parameters = Object.entries({ error, scope, resource_metadata: this.metadataUrl })
      .filter(([, value]) => value !== '')
      .map(([name, value]) => `${name}="${value}"`)
    return `Bearer ${parameters.join(', ')}`
  }

  completeChallenge (challenge: string): string {
    return challenge.replace(SCOPE_PARAMETER, (named) => this.#withOwnScopes(named.split(' ')))
  }

  #withOwnScopes (scopes: readonly string[]): string {
    return [...new Set([...this.scopes, ...scopes])].join(' ')
  }
}
