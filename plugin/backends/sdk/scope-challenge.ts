// https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#scope-challenge-handling

import type { ScopeChallenge } from '@modelcontextprotocol/server'
import type { AuthInfo } from '../../../types/sdk.js'
import type { WholeFrame } from '../../http/sink.js'

/** The 403 for a server's own scope check, as the SDK's HTTP transport words it. */
export function challengeFrame (challenge: ScopeChallenge, auth: AuthInfo | undefined): WholeFrame {
  const { scopes, errorDescription = 'Insufficient scope' } = challenge
  const body = { error: 'insufficient_scope', error_description: errorDescription }
  const fields = { ...body, scope: scopes.join(' '), resource_metadata: metadataUrlOf(auth) }
  const parameters = Object.entries(fields)
    .flatMap(([name, value]) => value ? `${name}="${quoted(value)}"` : [])
  const headers = {
    'content-type': 'application/json',
    'www-authenticate': `Bearer ${parameters.join(', ')}`
  }
  return { type: 'whole', status: 403, headers, text: JSON.stringify(body) }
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
