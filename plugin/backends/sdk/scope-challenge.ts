// https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#scope-challenge-handling

import type { ScopeChallenge } from '@modelcontextprotocol/server'
import type { AuthInfo } from '../../../types/sdk.js'
import { refusal } from '../../classify/refusal.js'
import { Refused } from '../../endpoint/refuse.js'

/** The 403 for a server's own scope check, with the header that the SDK's transport would send. */
export function challengeRefusal (challenge: ScopeChallenge, auth: AuthInfo | undefined): Refused {
  const { scopes, errorDescription = 'Insufficient scope' } = challenge
  const fields = {
    error: 'insufficient_scope',
    error_description: errorDescription,
    scope: scopes.join(' '),
    resource_metadata: metadataUrlOf(auth)
  }
  const parameters = Object.entries(fields)
    .flatMap(([name, value]) => value ? `${name}="${quoted(value)}"` : [])
  const headers = { 'www-authenticate': `Bearer ${parameters.join(', ')}` }
  return new Refused({ ...refusal('insufficient-scope', errorDescription), headers })
}

/** https://www.rfc-editor.org/rfc/rfc9728#section-3.1 */
function metadataUrlOf (auth: AuthInfo | undefined): string {
  const { resource, resourceMetadataUrl } = auth ?? {}
  if (resourceMetadataUrl !== undefined) return resourceMetadataUrl
  if (resource?.protocol !== 'https:' && resource?.protocol !== 'http:') return ''
  const { origin, pathname, search } = resource
  return `${origin}/.well-known/oauth-protected-resource${pathname.replace(/\/$/, '')}${search}`
}

/** https://www.rfc-editor.org/rfc/rfc9110#name-quoted-strings */
function quoted (text: string): string {
  return text.replace(/[^ -~]/g, ' ').replace(/["\\]/g, '\\$&')
}
