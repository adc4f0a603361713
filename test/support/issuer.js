import { once } from 'node:events'
import { createServer } from 'node:http'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { oauth } from 'fastify-mcp-era/oauth'
import { endpoint, inject, loggingApp } from './endpoint.js'
import { modern } from './messages.js'

export const RESOURCE = 'https://api.example/mcp'
export const METADATA = '/.well-known/oauth-protected-resource'
export const now = () => Math.floor(Date.now() / 1000)
export const bearer = (token) => ({ authorization: `Bearer ${token}` })

export async function newKey (kid, alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg)
  return { alg, kid, privateKey, jwk: { ...await exportJWK(publicKey), kid } }
}

/** An issuer on loopback. `pages` maps a path to its JSON, or to a function that answers. */
export async function startIssuer (t, path = '') {
  const server = createServer((request, response) => {
    issuer.asked.push(request.url)
    const page = issuer.pages[request.url]
    if (issuer.isDown) response.writeHead(500).end()
    else if (typeof page === 'function') page(response)
    else response.writeHead(page ? 200 : 404).end(JSON.stringify(page))
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const stop = () => { server.close().closeAllConnections() }
  t.teardown(stop)
  const origin = `http://127.0.0.1:${server.address().port}`
  const key = await newKey('first')
  const metadata = { issuer: origin + path, jwks_uri: `${origin}/keys` }
  const issuer = {
    url: metadata.issuer,
    metadata,
    key,
    stop,
    asked: [],
    pages: { [`/.well-known/oauth-authorization-server${path}`]: metadata, '/keys': { keys: [key.jwk] } },
    publish (...keys) { issuer.pages['/keys'] = { keys: keys.map(({ jwk }) => jwk) } },
    sign: (claims, { alg, kid, privateKey } = key) =>
      new SignJWT({ iss: issuer.url, aud: RESOURCE, sub: 'user-1', exp: now() + 86_400, scope: 'mcp', ...claims })
        .setProtectedHeader({ alg, kid }).sign(privateKey)
  }
  return issuer
}

/** A plain leg behind `oauth`. `seen` has the `mcpAuth` of each request that reached it. */
export async function guarded (options, { app = loggingApp(), ...endpointOptions } = {}) {
  const seen = []
  const leg = async (leg) => { leg.post('/', (request) => ({ count: seen.push(request.mcpAuth) })) }
  await endpoint({ modern: leg, auth: oauth({ resource: RESOURCE, ...options }), ...endpointOptions }, app)
  const call = (token, { url, ...headers } = {}) =>
    inject(app, modern('tools/list', {}, { headers: { ...(token && bearer(token)), ...headers } }), url)
  return { app, seen, call, status: async (...args) => (await call(...args)).statusCode }
}
