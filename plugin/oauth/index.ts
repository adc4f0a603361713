import type { Auth } from '../../types/endpoint.js'
import type { OAuthOptions } from '../../types/oauth.js'
import type { AttachableAuth } from '../endpoint/auth.js'
import { authenticate } from './authenticate.js'
import { customVerifier } from './custom-verifier.js'
import { jwtVerifier } from './jwt-verifier.js'
import { serveMetadata } from './metadata.js'
import { resolveOptions } from './options.js'
import type { Verifier } from './verifier.js'

/**
 * Makes an endpoint an OAuth resource server: it takes only bearer tokens that `issuer` made for
 * `resource`, and tells clients where to get one.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization
 *
 * @example
 * const auth = oauth({ resource: 'https://api.example.com/mcp', issuer, scopes: ['mcp'] })
 * await app.register(mcpEra, { ...server.legs, auth })
 */
export function oauth (options: OAuthOptions): Auth {
  const settings = resolveOptions(options)
  const { issuer, jwksUri, verify } = settings
  // Endpoints that are given the same `auth` share its keys, and its limit on fetching them.
  let verifier: Verifier | undefined
  const auth: AttachableAuth = {
    [Symbol.toStringTag]: 'McpAuth',
    async attach (endpoint, context) {
      verifier ??= verify ? customVerifier(issuer, verify) : await jwtVerifier(issuer, jwksUri)
      serveMetadata(endpoint, settings, context)
      return authenticate(settings, verifier, context.allowsHost)
    }
  }
  return auth
}

export type { Auth, McpAuth } from '../../types/endpoint.js'
export type { OAuthOptions, TokenClaims } from '../../types/oauth.js'
