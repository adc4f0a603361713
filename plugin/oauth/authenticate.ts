import type { FastifyReply, onRequestHookHandler } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import type { McpAuth } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import type { AllowPredicate } from '../endpoint/allowed.js'
import { refuse, Refused } from '../endpoint/refuse.js'
import { stateOf } from '../endpoint/request-state.js'
import { quote } from '../protocol/json.js'
import type { OAuthSettings } from './options.js'
import { Resource } from './resource.js'
import { invalidToken, type Verifier } from './verifier.js'

const BEARER_SCHEME = /^bearer +/i
const EXPOSE_HEADERS = 'access-control-expose-headers'

/** The hook that lets a request in by its token. One that has been seen before costs no promise. */
export function authenticate (
  settings: OAuthSettings, verifier: Verifier, allowsHost: AllowPredicate | undefined
): onRequestHookHandler {
  const { scopes, resourceOf } = settings
  return (request, reply, done) => {
    const { origin, authorization } = request.headers
    if (origin !== undefined) exposeChallenge(reply)
    const resource = resourceOf(request, allowsHost)
    if (!(resource instanceof Resource)) return refuse(reply, resource)
    const token = bearerToken(authorization)
    if (token === undefined) {
      const problem = 'This endpoint needs an access token, as "Authorization: Bearer <token>".'
      return challenge(reply, resource, refusal('missing-token', problem))
    }

    const admit = (auth: McpAuth): void => {
      const refused = checkGrant(auth, resource, scopes)
      if (refused !== null) return challenge(reply, resource, refused)
      const state = stateOf(request)
      state.mcpAuth = auth
      state.protectedResource = resource
      done()
    }
    const known = verifier.recall(token)
    if (known !== undefined) return admit(known)
    verifier.verify(token, request).then(admit).catch((error: Error) => {
      if (error instanceof Refused) challenge(reply, resource, error.refusal)
      else done(error)
    })
  }
}

/**
 * A token counts only in this header, never in the query, where logs and proxies would keep it.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#token-requirements
 */
function bearerToken (authorization = ''): string | undefined {
  const scheme = BEARER_SCHEME.exec(authorization)
  return scheme === null ? undefined : authorization.slice(scheme[0].length)
}

/**
 * Runs on every request, for a remembered token too, since the resource may differ between them.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#token-handling
 */
function checkGrant (auth: McpAuth, resource: Resource, scopes: readonly string[]): Refusal | null {
  if (!resource.isNamedBy(auth.claims.aud)) {
    return invalidToken(`does not have ${quote(resource.url)} as an audience ("aud")`).refusal
  }
  if (scopes.every((scope) => auth.scopes.includes(scope))) return null
  return refusal('insufficient-scope', `This endpoint needs the scopes: ${scopes.join(', ')}.`)
}

/** Refuses a request, and tells the client how to get a token that would pass. */
function challenge (reply: FastifyReply, resource: Resource, refused: Refusal): void {
  if (refused.status === 403) reply.header('www-authenticate', resource.challenge([]))
  if (refused.status === 401) {
    const error = refused.reason === 'invalid-token' ? 'invalid_token' : undefined
    reply.header('www-authenticate', resource.unauthorized(error))
  }
  refuse(reply, refused)
}

/**
 * A page can start the OAuth flow only if it may read the challenge. This adds to what the app's
 * CORS hook has set, and does so for every request, because a leg may send a challenge of its own.
 */
function exposeChallenge (reply: FastifyReply): void {
  const exposed = [reply.getHeader(EXPOSE_HEADERS) ?? []].flat().join(', ')
  if (/\bwww-authenticate\b/i.test(exposed)) return
  reply.header(EXPOSE_HEADERS, exposed === '' ? 'WWW-Authenticate' : `${exposed}, WWW-Authenticate`)
}
