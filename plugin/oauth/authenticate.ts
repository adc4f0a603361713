import type { FastifyReply, FastifyRequest, onRequestHookHandler } from 'fastify'
import type { McpAuth } from '../../types/endpoint.js'
import { refusal } from '../classify/refusal.js'
import { refuse, Refused } from '../endpoint/refuse.js'
import { stateOf } from '../endpoint/request-state.js'
import { attempt } from '../protocol/attempt.js'
import { quote } from '../protocol/json.js'
import { invalidToken } from './claims.js'
import type { FindResource } from './find-resource.js'
import { Resource } from './resource.js'

/** Finds out who a token stands for, or rejects with a refusal. */
export type Verifier = (token: string, request: FastifyRequest) => McpAuth | Promise<McpAuth>

const BEARER_SCHEME = /^bearer +/i
const EXPOSE_HEADERS = 'access-control-expose-headers'
const NO_TOKEN = 'This endpoint needs an access token, as "Authorization: Bearer <token>".'
/** A request with no token gets no code. https://www.rfc-editor.org/rfc/rfc6750#section-3.1 */
const ERROR_CODES: Record<string, string> = {
  'missing-token': '',
  'invalid-token': 'invalid_token',
  'insufficient-scope': 'insufficient_scope'
}

/** The hook that lets a request in by its token. One that has been seen before costs no promise. */
export function authenticate (resourceOf: FindResource, verify: Verifier): onRequestHookHandler {
  return (request, reply, done) => {
    const { origin, authorization } = request.headers
    if (origin !== undefined) exposeChallenge(reply)
    const resource = resourceOf(request)
    if (!(resource instanceof Resource)) return refuse(reply, resource)

    const admit = (auth: McpAuth): void => {
      checkGrant(auth, resource)
      const state = stateOf(request)
      state.mcpAuth = auth
      state.protectedResource = resource
      done()
    }
    const challenge = (error: unknown): void => {
      if (!(error instanceof Refused)) return done(error as Error)
      const code = ERROR_CODES[error.refusal.reason]
      if (code !== undefined) reply.header('www-authenticate', resource.challenge([], code))
      refuse(reply, error.refusal)
    }
    attempt(() => verify(tokenIn(authorization), request),
      (auth) => admit(auth as McpAuth), challenge)
  }
}

/**
 * A token counts only in this header, never in the query, where logs and proxies would keep it.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#token-requirements
 */
function tokenIn (authorization = ''): string {
  const scheme = BEARER_SCHEME.exec(authorization)
  if (scheme === null) throw new Refused(refusal('missing-token', NO_TOKEN))
  return authorization.slice(scheme[0].length)
}

/**
 * Runs on every request, for a remembered token too, since the resource may differ between them.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#token-handling
 */
function checkGrant (auth: McpAuth, resource: Resource): void {
  const { url, scopes } = resource
  if (!resource.isNamedBy(auth.claims.aud)) {
    throw invalidToken(`does not have ${quote(url)} as an audience ("aud")`)
  }
  if (scopes.every((scope) => auth.scopes.includes(scope))) return
  const problem = `This endpoint needs the scopes: ${scopes.join(', ')}.`
  throw new Refused(refusal('insufficient-scope', problem))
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
