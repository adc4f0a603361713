import type { FastifyBaseLogger } from 'fastify'
import type * as Jose from 'jose'
import { InvalidOption } from '../options/errors.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { authFromClaims } from './claims.js'
import { discoverJwksUri, fetchJson } from './issuer.js'
import { KeyCache } from './key-cache.js'
import { TokenCache } from './token-cache.js'
import { invalidToken, type Verifier } from './verifier.js'

type KeySet = ReturnType<typeof Jose.createLocalJWKSet>

/**
 * Public-key algorithms only. With `none` anyone could write a token, and with `HS256` anyone who
 * has read the issuer's published keys. https://www.rfc-editor.org/rfc/rfc8725#section-2.1
 */
const ALGORITHMS = [
  'RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'ES256', 'ES384', 'ES512',
  'EdDSA', 'Ed25519'
]

/** Checks tokens as JWTs, by the keys that the issuer publishes. */
export async function jwtVerifier (issuer: string, jwksUri: string | undefined): Promise<Verifier> {
  const jose = await loadJose()
  const tokens = new TokenCache()
  const keys = new KeyCache(async () => {
    const document = await fetchJson(jwksUri ?? await discoverJwksUri(issuer))
    return jose.createLocalJWKSet(document as unknown as Jose.JSONWebKeySet)
  })

  async function checkSignature (token: string, log: FastifyBaseLogger): Promise<void> {
    const known = keys.current(log)
    if (known !== undefined && await isSignedBy(jose, token, known)) return
    // The issuer may have begun to sign with a new key, under a new id or the same one.
    const latest = await keys.newerThan(known, log)
    if (latest !== known && await isSignedBy(jose, token, latest)) return
    throw invalidToken('is not signed with a key of its issuer')
  }

  return {
    recall: (token) => tokens.get(token),
    async verify (token, request) {
      // The claims come first, so that a token which no key could save costs the issuer nothing.
      const { algorithm, claims } = decode(jose, token)
      if (!ALGORITHMS.includes(algorithm)) throw invalidToken('has no public-key signature')
      if (claims.iss !== issuer) throw invalidToken('is from another issuer')
      const auth = authFromClaims(token, claims)
      await checkSignature(token, request.log)
      tokens.add(auth)
      return auth
    }
  }
}

/** Loaded here and not at the top, because an app that has its own `verify` need not install it. */
async function loadJose (): Promise<typeof Jose> {
  try {
    return await import('jose')
  } catch (cause) {
    const problem = 'oauth checks JWTs with the package "jose", which did not load. ' +
      'Run "npm install jose", or give a "verify" function.'
    throw Object.assign(new InvalidOption(problem), { cause })
  }
}

function decode (jose: typeof Jose, token: string): { algorithm: string, claims: JsonObject } {
  try {
    const { alg } = jose.decodeProtectedHeader(token)
    return { algorithm: String(alg), claims: jose.decodeJwt(token) }
  } catch {
    throw invalidToken('is not a JWT')
  }
}

async function isSignedBy (
  jose: typeof Jose, token: string, keys: KeySet | Jose.CryptoKey
): Promise<boolean> {
  try {
    await jose.compactVerify(token, keys as KeySet, { algorithms: ALGORITHMS })
    return true
  } catch (error) {
    if (objectOrEmpty(error).code !== 'ERR_JWKS_MULTIPLE_MATCHING_KEYS') return false
    // A token with no key id fits several keys during a rotation. The error lists them.
    for await (const key of error as AsyncIterable<Jose.CryptoKey>) {
      if (await isSignedBy(jose, token, key)) return true
    }
    return false
  }
}
