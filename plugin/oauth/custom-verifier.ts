import type { OAuthOptions } from '../../types/oauth.js'
import { isObject, objectOrEmpty } from '../protocol/json.js'
import type { Verifier } from './authenticate.js'
import { authFromClaims, invalidToken, issuerUnavailable } from './claims.js'

type Verify = NonNullable<OAuthOptions['verify']>

/** The app's `verify` may read the request or know of revocations, so no answer of it is kept. */
export function customVerifier (issuer: string, verify: Verify): Verifier {
  return async (token, request) => {
    let claims: unknown
    try {
      claims = await verify(token, request)
    } catch (error) {
      const { name, code, statusCode } = objectOrEmpty(error)
      const level = statusCode === 503 ? 'error' : 'info'
      // The rest of the error is left out. Parsers quote their input in a message, and HTTP clients
      // attach the request that they sent, so any of it may hold the token.
      request.log[level]({ thrown: { name, code } }, 'OAuth verify threw')
      if (statusCode === 503) throw issuerUnavailable()
    }
    // In an introspection response `iss` is optional, and `active` is the verdict.
    // https://www.rfc-editor.org/rfc/rfc7662#section-2.2
    if (!isObject(claims) || (claims.active ?? true) !== true) throw invalidToken('is not valid')
    if ((claims.iss ?? issuer) !== issuer) throw invalidToken('is from another issuer')
    return authFromClaims(token, claims)
  }
}
