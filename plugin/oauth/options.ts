import type { FastifyRequest } from 'fastify'
import type { OAuthOptions } from '../../types/oauth.js'
import { aFunction, checkOptions, type Rule, someScopes } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { isResourceUrl, Resource } from './resource.js'
import { isHttpUrl, isSecureUrl } from './urls.js'

export interface OAuthSettings extends Pick<OAuthOptions, 'issuer' | 'jwksUri' | 'verify'> {
  scopes: readonly string[]
  /** The resource, unless it depends on the request. */
  fixedResource: Resource | undefined
  /** `undefined` if the request's own text has made the URL unusable. */
  resourceOf (request: FastifyRequest): Resource | undefined
}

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

export function resolveOptions (options: OAuthOptions): OAuthSettings {
  checkOptions('oauth', options, OPTION_RULES)
  const { resource, issuer, jwksUri, verify } = options
  if (resource === undefined || issuer === undefined) {
    throw new InvalidOption('oauth needs "resource", the public URL of the endpoint, and ' +
      '"issuer", the URL of the authorization server.')
  }
  if (jwksUri !== undefined && verify !== undefined) {
    throw new InvalidOption('give oauth "jwksUri" or "verify". With "verify" it fetches no keys.')
  }
  const scopes = [...options.scopes ?? []]
  const common = { issuer, jwksUri, verify, scopes }
  if (typeof resource === 'string') {
    const fixedResource = new Resource(resource, scopes)
    return { ...common, fixedResource, resourceOf: () => fixedResource }
  }
  return {
    ...common,
    fixedResource: undefined,
    resourceOf (request) {
      const url = resource(request)
      return isResourceUrl(url) ? new Resource(url, scopes) : undefined
    }
  }
}
