import type { Auth } from '../../types/endpoint.js'
import type { OAuthOptions } from '../../types/oauth.js'
import type { AttachableAuth } from '../endpoint/auth.js'
import { aFunction, checkOptions, type Rule, someScopes } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { authenticate, type Verifier } from './authenticate.js'
import { customVerifier } from './custom-verifier.js'
import { resourceFinder } from './find-resource.js'
import { isHttpUrl, isSecureUrl } from './issuer.js'
import { serveMetadata } from './metadata.js'
import { isResourceUrl } from './resource.js'

const OPTION_RULES: Record<string, Rule> = {
  resource: [
    (value) => typeof value === 'function' || isResourceUrl(value),
    'a function, or a URL such as "https://api.example.com/mcp", with no query or fragment'
  ],
  issuer: [
    (value) => isSecureUrl(value) && !/[?#]/.test(value),
    'an https URL, or an http URL on loopback, with no query or fragment'
  ],
  scopes: someScopes,
  jwksUri: [isHttpUrl, 'an http or https URL'],
  verify: aFunction
}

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
  checkOptions('oauth', options, OPTION_RULES)
  const { resource, issuer, jwksUri, verify } = options
  if (resource === undefined || issuer === undefined) {
    throw new InvalidOption('oauth needs "resource", the public URL of the endpoint, and ' +
      '"issuer", the URL of the authorization server.')
  }
  if (jwksUri !== undefined && verify !== undefined) {
    throw new InvalidOption('give oauth "jwksUri" or "verify". With "verify" it fetches no keys.')
  }
  const settings = { resource, issuer, scopes: [...options.scopes ?? []] }
  // Endpoints that are given the same `auth` share its keys, and its limit on fetching them.
  let verifier: Verifier | undefined
  const auth: AttachableAuth = {
    [Symbol.toStringTag]: 'McpAuth',
    async attach (endpoint, { routeOptions, allowsHost }) {
      verifier ??= verify ? customVerifier(issuer, verify) : await loadJwtVerifier(issuer, jwksUri)
      const resourceOf = resourceFinder(resource, settings.scopes, allowsHost)
      serveMetadata(endpoint, settings, resourceOf, routeOptions.constraints?.host)
      return authenticate(resourceOf, verifier)
    }
  }
  return auth
}

async function loadJwtVerifier (issuer: string, jwksUri: string | undefined): Promise<Verifier> {
  const { jwtVerifier } = await import('./jwt-verifier.js').catch((cause: unknown) => {
    const problem = 'oauth checks JWTs with the package "jose", which did not load. ' +
      'Run "npm install jose", or give a "verify" function.'
    throw Object.assign(new InvalidOption(problem), { cause })
  })
  return jwtVerifier(issuer, jwksUri)
}

export type { Auth, McpAuth } from '../../types/endpoint.js'
export type { OAuthOptions, TokenClaims } from '../../types/oauth.js'
