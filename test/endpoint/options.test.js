import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { endpoint, inject, loggingApp, refused, report, reporting } from '../support/endpoint.js'
import { HANDSHAKES, modern, MODERN, rpc } from '../support/messages.js'

t.test('a wrong option stops the boot and names the fix', async (t) => {
  for (const [options, message] of [
    [{ modern: undefined, handshake: undefined }, /give a "modern" leg/],
    [{ legacy: () => {} }, /no option "legacy". It has: modern, handshake/],
    [{ constructor: 1 }, /no option "constructor"/],
    [{ modern: {} }, /"modern" of the plugin must be a function/],
    [{ path: 'mcp' }, /starts with "\/"/],
    [{ bodyLimit: '4mb' }, /whole number/],
    [{ versions: { modern: [] } }, /leave its leg out/],
    [{ versions: { modern: ['2025-11-25'] } }, /from 2026-07-28 on/],
    [{ versions: { handshake: [MODERN] } }, /some of 2024-11-05/],
    [{ versions: { legacy: [] } }, /"versions" has no option "legacy"/],
    ...['*', ['*'], ['app.example'], ['https://app.example/page'], ['https://*.example']].map((allowedOrigins) => [{ allowedOrigins }, /list of origins/]),
    [{ allowedHosts: ['localhost:3000'] }, /no scheme, port or wildcard/],
    [{ routeOptions: { url: '/x' } }, /no method, url/]
  ]) await t.rejects(endpoint(options), { code: 'FST_MCP_INVALID_OPTION', message })
})

t.test('a misplaced route stops the boot', async (t) => {
  for (const [options, message] of [
    [{ handshake: async (leg) => { leg.get('/health', report()) } }, /route at \/mcp\/health/],
    [{ handshake: async (leg) => { leg.register(reporting.modern, { prefix: '/v2' }) } }, /route at \/mcp\/v2/],
    [{ modern: async (leg) => { leg.get('/', report()) } }, /modern leg has a route for GET/],
    [{ modern: (leg, _options, done) => { leg.all('/', report()); done() } }, /only POST/]
  ]) await t.rejects(endpoint(options), { code: 'FST_MCP_INVALID_ROUTE', message })
})

t.test('path and prefix', async (t) => {
  for (const [options, url] of [
    [{}, '/mcp/'], [{ prefix: '/api' }, '/api/mcp'], [{ prefix: '/api/', path: '/rpc/' }, '/api/rpc'], [{ path: '/' }, '/'],
    [{ prefix: '/api', path: '/' }, '/api'], [{ path: '/:tenant/mcp' }, '/acme/mcp?a=1']
  ]) {
    const app = await endpoint(options)
    t.equal((await inject(app, modern('a'), url)).json().leg, 'modern', url)
    t.equal((await inject(app, { body: rpc('a') }, url)).json().leg, 'handshake', url)
    t.equal((await inject(app, modern('a'), '/else/where/at/all')).statusCode, 404)
  }
  const nested = Fastify().register(async (child) => child.register(mcpEra, { ...reporting, prefix: '/b' }), { prefix: '/a' })
  t.equal((await inject(nested, modern('a'), '/a/b/mcp')).json().leg, 'modern')
})

t.test('logLevel applies to the endpoint alone', async (t) => {
  const app = await endpoint({ logLevel: 'error' }, loggingApp())
  app.get('/other', () => 'ok')
  await inject(app, { body: '{' })
  t.strictSame(app.lines, [])
  await app.inject('/other')
  t.ok(app.lines.length > 0)
})

t.test('a leg is told which revisions are served', async (t) => {
  let told
  await endpoint({ modern: undefined, handshake: async (_leg, options) => { told = options }, versions: { handshake: HANDSHAKES.toReversed() } })
  t.strictSame(told, { versions: { modern: [], handshake: HANDSHAKES } })
})

t.test('allowedOrigins', async (t) => {
  for (const [allowedOrigins, passing, failing] of [
    [undefined, ['http://localhost', 'https://127.0.0.1:1', 'http://[::1]:80', ''], ['null', 'http://localhost.example', 'http://127.0.0.1.example']],
    [['https://App.example:443/', 'chrome-extension://abc'], ['https://app.example', 'chrome-extension://abc'], ['http://app.example', 'http://localhost', 'null']],
    [[], [undefined], ['http://localhost']],
    [(origin, request) => origin === `http://${request.hostname}`, ['http://localhost'], ['http://a']],
    [async () => false, [], ['http://localhost']]
  ]) {
    const app = await endpoint({ allowedOrigins })
    for (const origin of passing) t.equal((await inject(app, modern('a', {}, { headers: { origin } }))).statusCode, 200, origin)
    for (const origin of failing) refused(t, await inject(app, { method: 'GET', headers: { origin } }), 403, -32600, /allowedOrigins/)
  }
})

t.test('allowedHosts judges the name that Fastify sees', async (t) => {
  const options = { allowedHosts: ['MCP.example', '[::1]'] }
  const proxied = { method: 'GET', headers: { host: 'internal', 'x-forwarded-host': 'mcp.example' } }
  const app = await endpoint(options)
  for (const host of ['mcp.EXAMPLE:8443', '[::1]:80']) t.equal((await inject(app, { method: 'GET', headers: { host } })).statusCode, 200)
  refused(t, await inject(app, proxied), 403, -32600, /Host "internal".*allowedHosts/)
  t.equal((await inject(await endpoint(options, Fastify({ trustProxy: true })), proxied)).statusCode, 200)
})

t.test('several endpoints in one app', async (t) => {
  const app = await endpoint()
  await endpoint({ path: '/next', versions: { modern: ['2027-03-01'] } }, app)
  for (const host of ['a', 'b']) {
    const leg = async (leg) => { leg.post('/', report(host)) }
    await endpoint({ path: '/hosted', modern: leg, handshake: leg, routeOptions: { constraints: { host } } }, app)
  }
  const next = modern('a', {}, { claim: '2027-03-01' })
  t.equal((await inject(app, next, '/next')).json().leg, 'modern')
  t.strictSame((await inject(app, next)).json().error.data.supported, [MODERN])
  t.strictSame((await inject(app, modern('a'), '/next')).json().error.data.supported, ['2027-03-01'])
  for (const host of ['a', 'b']) {
    t.match((await inject(app, modern('a', {}, { headers: { host } }), '/hosted')).json(), { leg: host, era: 'modern' })
    t.match((await inject(app, { headers: { host }, body: rpc('a') }, '/hosted')).json(), { leg: host, era: 'handshake' })
  }
})
