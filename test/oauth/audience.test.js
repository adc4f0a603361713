// A token counts only for the server, and in the hands, that its issuer meant it for.
import t from 'tap'
import { loggingApp } from '../support/endpoint.js'
import { guarded, METADATA, now, RESOURCE, startIssuer } from '../support/issuer.js'

/** A token is the name of its audience. */
const base = {
  issuer: 'https://issuer.example',
  verify: (aud) => ({ sub: 'user-1', aud, exp: now() + 600 })
}
const OTHER = 'https://other.example/mcp'
const COPIES = {
  host: ({ host }) => `https://${host}/mcp`,
  hostname: ({ hostname }) => `https://${hostname}/mcp`,
  header: ({ headers }) => `https://${headers.host}/mcp`,
  raw: ({ raw }) => new URL('/mcp', `https://${raw.headers.host}`).href,
  subdomain: ({ host }) => `https://${host.split('.')[0]}.example/mcp`
}

for (const [name, resource] of Object.entries(COPIES)) {
  t.test(`a resource that copies the ${name} needs allowedHosts`, async (t) => {
    const open = await guarded({ ...base, resource })
    const refused = await open.call(OTHER, { host: 'other.example' })
    t.match([refused.statusCode, refused.json().error.message], [403, /allowedHosts/])
    t.equal((await open.app.inject({ url: `${METADATA}/mcp`, headers: { host: 'other.example' } })).statusCode, 403)

    const { status } = await guarded({ ...base, resource }, { allowedHosts: ['api.example'] })
    t.equal(await status(RESOURCE, { host: 'api.example' }), 200)
    t.equal(await status(OTHER, { host: 'other.example' }), 403)
  })
}

t.test('an allowed Host does not vouch for a port or for a proxy\'s header', async (t) => {
  const host = 'api.example'
  const elsewhere = 'https://api.example:8443/mcp'
  for (const [resource, token, headers] of [
    [COPIES.host, elsewhere, { host: 'api.example:8443' }],
    [({ headers }) => `https://${host}:${headers['x-forwarded-port']}/mcp`, elsewhere, { 'x-forwarded-port': '8443' }],
    [({ headers }) => `https://${headers['x-forwarded-host']}/mcp`, OTHER, { 'x-forwarded-host': 'OTHER.example' }],
    [({ headers }) => `https://${/host=([^;]+)/.exec(headers.forwarded)[1]}/mcp`, OTHER, { forwarded: 'host=other.example' }]
  ]) {
    const { status } = await guarded({ ...base, resource }, { allowedHosts: [host] })
    t.equal(await status(token, { host, ...headers }), 403)
  }
  const resource = ({ hostname }) => `https://${hostname}:8443/mcp`
  const { status } = await guarded({ ...base, resource }, { allowedHosts: [host] })
  t.equal(await status(elsewhere, { host: 'api.example:8443' }), 200, 'the app names the port')
})

t.test('the port that the app listens on may be copied', async (t) => {
  const app = loggingApp()
  await guarded({ ...base, resource: COPIES.host }, { app, allowedHosts: ['127.0.0.1'] })
  const origin = await app.listen({ host: '127.0.0.1', port: 0 })
  t.teardown(() => app.close())
  const { resource } = await (await fetch(`${origin}${METADATA}/mcp`)).json()
  t.equal(resource, `${origin.replace('http', 'https')}/mcp`)
})

t.test('a resource that the app picks needs no allowedHosts', async (t) => {
  const sites = { 'api.example': { url: RESOURCE } }
  for (const resource of [() => RESOURCE, ({ host }) => sites[host].url, ({ host }) => sites[host]?.url]) {
    const { status } = await guarded({ ...base, resource })
    t.equal(await status(RESOURCE, { host: 'api.example' }), 200)
    t.equal(await status(OTHER, { host: 'api.example' }), 401)
  }
})

t.test('a token that is bound to any proof is no bearer token', async (t) => {
  const issuer = await startIssuer(t)
  const signed = await guarded({ issuer: issuer.url })
  for (const [claims, expected] of [
    [{ cnf: { 'x5t#S256': 'thumbprint' } }, 401], [{ cnf: { jwk: {} } }, 401], [{ cnf: { kid: 'a' } }, 401],
    [{ cnf: '{"x5t#S256":"thumbprint"}' }, 401], [{ token_type: 'DPoP' }, 401],
    [{ cnf: null, token_type: 'Bearer' }, 200]
  ]) {
    t.equal(await signed.status(await issuer.sign(claims)), expected)
    const opaque = await guarded({ ...base, verify: (aud) => ({ ...base.verify(aud), ...claims }) })
    t.equal(await opaque.status(RESOURCE), expected)
  }
})
