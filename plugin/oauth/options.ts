import type { FastifyRequest } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import type { OAuthOptions } from '../../types/oauth.js'
import { refusal } from '../classify/refusal.js'
import type { AllowPredicate } from '../endpoint/allowed.js'
import { aFunction, checkOptions, type Rule, someScopes } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { isChosenByCaller } from './chosen-host.js'
import { isResourceUrl, Resource } from './resource.js'
import { isHttpUrl, isSecureUrl } from './urls.js'

export interface OAuthSettings extends Pick<OAuthOptions, 'issuer' | 'jwksUri' | 'verify'> {
  scopes: readonly string[]
  /** The resource, unless it depends on the request. */
  fixedResource: Resource | undefined
  /** A refusal if the request's own text has made the URL unusable. */
  resourceOf (request: FastifyRequest, allowsHost?: AllowPredicate): Resource | Refusal
}

const INVALID_URL = 'The host and path of this request make no valid URL. See the resource option.'
const UNCHECKED_HOST = 'The resource option copies a host or port from this request that may be ' +
  'another server\'s. List the host in allowedHosts, and write a proxy\'s port into the resource.'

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
    resourceOf (request, allowsHost) {
      const url = resource(request)
      if (!isResourceUrl(url)) return refusal('invalid-resource', INVALID_URL)
      return isChosenByCaller(url, resource, request, allowsHost)
        ? refusal('host-not-allowed', UNCHECKED_HOST)
        : new Resource(url, scopes)
    }
  }
}
