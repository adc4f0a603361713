import type { FastifyRequest } from 'fastify'

/** What a token says, by the names of a JWT or of an introspection response (RFC 7662). */
export interface TokenClaims {
  /** Required of every token. */
  sub?: string | undefined
  /** Required of every token, and must name the resource. */
  aud?: string | readonly string[] | undefined
  /** Required of every token. In seconds since 1970. */
  exp?: number | undefined
  nbf?: number | undefined
  iss?: string | undefined
  scope?: string | readonly string[] | undefined
  scp?: string | readonly string[] | undefined
  client_id?: string | undefined
  azp?: string | undefined
  active?: boolean | undefined
}

type Verified = TokenClaims | Readonly<Record<string, unknown>> | null | undefined

export interface OAuthOptions {
  /**
   * The endpoint's public URL, which every token must have as an audience. A function is also
   * called for the metadata route, which has the same `params` and another `url`.
   */
  resource: string | ((request: FastifyRequest) => string)
  /** The authorization server, exactly as its tokens and metadata name it. */
  issuer: string
  /** Needed for every request. Default: none. */
  scopes?: readonly string[]
  /** Where the issuer's keys are. Default: where its metadata says. */
  jwksUri?: string
  /**
   * Replaces the check of a JWT's signature. It returns the token's claims, which are then checked
   * as usual. Returning nothing or throwing gives a 401, but an error with `statusCode` 503 a 503.
   *
   * @example
   * verify: (token) => app.jwt.verify(token)
   */
  verify?: (token: string, request: FastifyRequest) => Verified | Promise<Verified>
}
