import cors from '@fastify/cors'
import rateLimit from '@fastify/rate-limit'
import swagger from '@fastify/swagger'
import Fastify from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import t from 'tap'
import { JsonRpcRequest } from 'fastify-mcp-era'
import { endpoint, inject, loggingApp, refused, report } from '../support/endpoint.js'
import { claiming, envelope, handshake, modern, MODERN, rpc } from '../support/messages.js'

const HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler', 'onSend', 'onResponse']

t.test('the app\'s hooks run once, and a leg\'s hooks and decorators stay its own', async (t) => {
  const calls = []
  const app = Fastify()
  for (const hook of HOOKS) app.addHook(hook, async () => { calls.push(hook) })
  // Even a leg that asks not to be encapsulated stays within its context.
  const leg = (era) => fastifyPlugin(async (leg) => {
    leg.decorate(era, true).addHook('preHandler', async (request) => { calls.push(`${era} leg sees ${request.mcpEra}`) })
    leg.post('/', function () { return [this.modern, this.handshake] })
  })
  await endpoint({ modern: leg('modern'), handshake: leg('handshake') }, app)
  app.post('/other', ({ mcpEra, mcpVersion, mcpRawBody, mcpRefusal, body }) => [mcpEra, mcpVersion, mcpRawBody, mcpRefusal, body])
  for (const [era, request, decorators] of [['modern', modern('a'), [true, null]], ['handshake', handshake('a'), [null, true]]]) {
    t.strictSame((await inject(app, request)).json(), decorators)
    t.strictSame(calls.splice(0), HOOKS.toSpliced(4, 0, `${era} leg sees ${era}`))
  }
  const other = await inject(app, { headers: { 'content-type': 'text/plain', 'mcp-protocol-version': 'x', origin: 'null' }, body: 'hi' }, '/other')
  t.strictSame(other.json(), [null, null, null, null, 'hi'])
  t.strictSame(calls, HOOKS)
  t.notOk(app.modern || app.handshake)
})

t.test('onResponse sees the decorations', async (t) => {
  let seen
  const app = await endpoint({}, Fastify().addHook('onResponse', async (request) => {
    seen = [request.mcpEra, request.mcpVersion, request.mcpRawBody?.length > 0, request.mcpRefusal]
  }))
  for (const [request, expected] of [
    [modern('a'), ['modern', MODERN, true, null]],
    [{ method: 'GET' }, ['handshake', null, false, null]],
    [{ body: claiming(MODERN) }, ['modern', MODERN, true, 'missing-header']],
    [{ ...handshake('a'), body: claiming(MODERN) }, [null, MODERN, true, 'version-mismatch']],
    [{ ...modern('a'), body: '{' }, [null, MODERN, true, 'body-not-json']]
  ]) {
    await inject(app, request)
    t.strictSame(seen, expected)
  }
})

t.test('a hook that rewrites the body cannot change the verdict', async (t) => {
  const app = await endpoint({}, Fastify().addHook('preValidation', async ({ body }) => {
    body.params = body.params ? undefined : { _meta: envelope() }
    body.method = 'b'
  }))
  t.equal((await inject(app, modern('a'))).json().leg, 'modern')
  t.equal((await inject(app, handshake('a'))).json().leg, 'handshake')
  refused(t, await inject(app, { ...modern('a'), body: rpc('a') }), 400, -32602, /must claim it/)
})

t.test('a hook that rewrites the version header cannot cross the eras', async (t) => {
  const app = await endpoint({}, Fastify().addHook('onRequest', async ({ headers }) => { headers['mcp-protocol-version'] = headers['x-becomes'] }))
  refused(t, await inject(app, { headers: { 'mcp-protocol-version': MODERN, 'x-becomes': '' }, body: rpc('a') }), 400, -32600, /no route/)
  refused(t, await inject(app, modern('a', {}, { headers: { 'mcp-protocol-version': undefined, 'x-becomes': MODERN } })), 400, -32600, /no route/)
})

t.test('methods without a route', async (t) => {
  const app = await endpoint()
  for (const method of ['HEAD', 'PUT', 'PATCH', 'TRACE']) t.match(await inject(app, { method }), { statusCode: 405, headers: { allow: 'DELETE, GET, POST' } })
  const streamOnly = await endpoint({ handshake: async (leg) => { leg.get('/', { handler: report(), constraints: { host: 'a' } }) } })
  for (const request of [handshake('a'), { method: 'GET' }]) refused(t, await inject(streamOnly, request), 400, -32600, /no route that matches/)
})

t.test('auth comes before every refusal, wherever its hook was added', async (t) => {
  const onRequest = async () => { throw Object.assign(new Error('Sign in'), { statusCode: 401, headers: { 'www-authenticate': 'Bearer' } }) }
  for (const app of [
    await endpoint({}, Fastify().addHook('onRequest', onRequest)),
    (await endpoint()).addHook('onRequest', onRequest),
    await endpoint({ routeOptions: { onRequest } })
  ]) {
    for (const request of [{ headers: { origin: 'null' } }, { method: 'PUT' }, { method: 'GET', headers: { 'mcp-protocol-version': 'x' } }, { body: '{' }, modern('a')]) {
      const response = await inject(app, request)
      t.strictSame([response.statusCode, response.headers['www-authenticate'], response.json().message], [401, 'Bearer', 'Sign in'])
    }
  }
})

t.test('an error with its own status reaches the app\'s error handler untouched', async (t) => {
  for (const [error, code] of [[{ statusCode: 429 }, 200], [{ status: 503 }, 200], [new Error('no'), 403]]) {
    const app = Fastify().setErrorHandler((caught, _request, reply) => reply.code(418).send(caught === error))
    app.addHook('preHandler', async (_request, reply) => { reply.code(code); throw error })
    t.match(await inject(await endpoint({}, app), modern('a')), { statusCode: 418, body: 'true' })
  }
})

t.test('an unexpected error is logged, and nothing of it is sent', async (t) => {
  for (const error of [new Error('secret'), Object.assign(new Error('secret'), { statusCode: 500 }), 'secret']) {
    const app = await endpoint({ modern: async (leg) => { leg.post('/', async () => { throw error }) } }, loggingApp())
    const response = await inject(app, modern('a'))
    t.strictSame([response.statusCode, response.json()], [500, { jsonrpc: '2.0', id: 7, error: { code: -32603, message: 'Internal error.' } }])
    t.match(JSON.stringify(app.lines.filter(({ level }) => level === 50)), 'secret')
  }
})

t.test('routeOptions are merged into each route, and hooks are added', async (t) => {
  const calls = []
  const note = (name) => async () => { calls.push(name) }
  const app = await endpoint({
    routeOptions: { config: { a: 1, b: 1 }, preHandler: note('shared') },
    modern: async (leg) => {
      await leg.register(async (inner) => { inner.post('/', { config: { b: 2 }, preHandler: [note('own')] }, (request) => request.routeOptions.config) })
    }
  })
  t.match((await inject(app, modern('a'))).json(), { a: 1, b: 2 })
  await inject(app, handshake('a'))
  t.strictSame(calls, ['shared', 'own', 'shared'])
})

t.test('@fastify/rate-limit counts each request once, refused ones too', async (t) => {
  const limit = { max: 3, timeWindow: 60_000 }
  for (const app of [
    await endpoint({}, Fastify().register(rateLimit, limit)),
    await endpoint({ routeOptions: { config: { rateLimit: limit } } }, Fastify().register(rateLimit, { global: false }))
  ]) {
    const statuses = []
    for (const headers of [{}, { origin: 'null' }, {}, {}]) statuses.push((await inject(app, modern('a', {}, { headers }))).statusCode)
    t.strictSame(statuses, [200, 403, 200, 429])
  }
})

t.test('@fastify/cors answers preflights, and its headers are on refusals', async (t) => {
  const app = await endpoint({}, Fastify().register(cors, { origin: true }))
  const headers = { origin: 'http://localhost:1', 'access-control-request-method': 'POST' }
  t.equal((await inject(app, { method: 'OPTIONS', headers })).statusCode, 204)
  t.match(await inject(app, { headers, body: '{' }), { statusCode: 400, headers: { 'access-control-allow-origin': headers.origin } })
})

t.test('@fastify/swagger shows the legs\' routes and no others, or none', async (t) => {
  const leg = async (leg) => { leg.post('/', { schema: { body: JsonRpcRequest } }, report()) }
  for (const [routeOptions, expected] of [[undefined, [['post']]], [{ schema: { hide: true } }, []]]) {
    const app = await endpoint({ modern: leg, handshake: leg, routeOptions }, Fastify().register(swagger, { openapi: {} }))
    await app.ready()
    t.strictSame(Object.values(app.swagger().paths).map(Object.keys), expected)
  }
})
