import type { FastifyRequest } from 'fastify'
import type { OAuthOptions } from '../../types/oauth.js'
import { isObject, objectOrEmpty } from '../protocol/json.js'
import { authFromClaims } from './claims.js'
import { invalidToken, issuerUnavailable, type Verifier } from './verifier.js'

type Verify = NonNullable<OAuthOptions['verify']>

/** Checks tokens with the app's `verify` function. */
export function customVerifier (issuer: string, verify: Verify): Verifier {
  return {
    // The function may read the request or know of revocations, so its answers are never kept.
    recall: () => undefined,
    async verify (token, request) {
      const claims = await claimsFrom(verify, token, request)
      // In an introspection response `iss` is optional, and `active` is the verdict.
      // https://www.rfc-editor.org/rfc/rfc7662#section-2.2
      if (!isObject(claims) || (claims.active ?? true) !== true) throw invalidToken('is not valid')
      if ((claims.iss ?? issuer) !== issuer) throw invalidToken('is from another issuer')
      return authFromClaims(token, claims)
    }
  }
}

async function claimsFrom (
  verify: Verify, token: string, request: FastifyRequest
): Promise<unknown> {
  try {
    return await verify(token, request)
  } catch (error) {
    const { name, code, statusCode } = objectOrEmpty(error)
    const isUnavailable = statusCode === 503
    // The rest of the error is left out. Parsers quote their input in a message, and HTTP clients
    // attach the request that they sent, so any of it may hold the token.
    request.log[isUnavailable ? 'error' : 'info']({ thrown: { name, code } }, 'OAuth verify threw')
    throw isUnavailable ? issuerUnavailable() : invalidToken('is not valid')
  }
}
