// An access token of a usual size, and an issuer that serves its key.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'

const [resource, issuer] = ['https://api.example/mcp', 'https://issuer.example']

/** Returns the token, and the key that a contender needs to accept it. */
export async function newToken () {
  const { publicKey, privateKey } = await generateKeyPair('RS256')
  const token = await new SignJWT({ iss: issuer, aud: resource, sub: 'user-1', client_id: 'bench', scope: 'mcp' })
    .setProtectedHeader({ alg: 'RS256', typ: 'at+jwt' }).setIssuedAt().setExpirationTime('1d').sign(privateKey)
  return { token, jwk: await exportJWK(publicKey) }
}

/** Serves the key on loopback, and returns the options for `oauth`. */
export async function serveKey (jwk) {
  const server = createServer((_request, response) => response.end(JSON.stringify({ keys: [jwk] })))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { resource, issuer, scopes: ['mcp'], jwksUri: `http://127.0.0.1:${server.address().port}` }
}
