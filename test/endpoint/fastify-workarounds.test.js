// Each workaround has two tests. One shows on plain Fastify why it is needed: if that one fails,
// the workaround may be ready to go. The other shows that it still works.
import Fastify from 'fastify'
import t from 'tap'
import { endpoint, inject, refused } from '../support/endpoint.js'

const handler = async () => 'ok'

t.test('Fastify refuses a malformed Content-Type before it calls any parser', async (t) => {
  const app = Fastify().delete('/', handler)
  app.addContentTypeParser('*', (_request, _payload, done) => done(null))
  const headers = { 'content-type': 'junk' }
  t.equal((await app.inject({ method: 'DELETE', url: '/', headers, body: '{' })).statusCode, 415)
})

t.test('the body of a DELETE is not parsed, whatever its Content-Type', async (t) => {
  const app = await endpoint()
  for (const type of ['junk', 'application/json', 'text/plain']) {
    const headers = { 'content-type': type }
    const response = await inject(app, { method: 'DELETE', headers, body: '{' })
    t.strictSame(response.json(), { leg: 'handshake', era: 'handshake', version: null }, type)
  }
})

t.test('nor is it parsed after a hook has assigned request.headers', async (t) => {
  const app = Fastify().addHook('onRequest', async (request) => {
    request.headers = { ...request.headers, 'x-user': 'ada' }
  })
  await endpoint({ handshake: async (leg) => { leg.delete('/', async ({ headers }) => headers['x-user']) } }, app)
  for (const type of ['junk', 'application/json']) {
    t.equal((await inject(app, { method: 'DELETE', headers: { 'content-type': type } })).body, 'ada', type)
  }
})

t.test('a plugin\'s onRoute hook runs after the app\'s, too late to stop HEAD', async (t) => {
  const order = []
  const app = Fastify().addHook('onRoute', ({ method }) => { order.push(`app ${method}`) })
  await app.register(async (child) => {
    child.addHook('onRoute', (route) => {
      order.push(`plugin ${route.method}`)
      route.exposeHeadRoute = false
    })
    child.get('/', handler)
  })
  t.strictSame(order, ['app GET', 'plugin GET', 'app HEAD', 'plugin HEAD'])
})

t.test('Fastify\'s shorthands do not call route', async (t) => {
  const app = Fastify()
  const calls = t.capture(app, 'route', app.route)
  app.get('/', handler)
  t.strictSame(calls(), [])
})

t.test('the app\'s onRoute hook sees routeOptions, however a leg declares a route', async (t) => {
  const declarations = [
    (leg) => leg.route({ method: 'GET', url: '/', handler }),
    (leg) => leg.get('/', {}, handler),
    (leg) => leg.get('/', { handler }),
    (leg) => leg.all('/', handler),
    (leg) => leg.register(async (inner) => { inner.get('/', handler) }),
    ...Fastify().supportedMethods.map((method) => (leg) => leg[method.toLowerCase()]('/', handler))
  ]
  for (const declare of declarations) {
    const seen = []
    const app = Fastify().addHook('onRoute', (route) => {
      if (route.handler === handler) seen.push(route.config?.shared)
    })
    const handshake = async (leg) => { await declare(leg) }
    await endpoint({ handshake, routeOptions: { config: { shared: true } } }, app)
    // A second entry would be the HEAD route that Fastify adds for a GET.
    t.strictSame(seen, [true])
  }
})

t.test('the app\'s own route methods are left as they were', async (t) => {
  const app = Fastify()
  const { route, get, all } = app
  await endpoint({}, app)
  t.equal(app.route, route)
  t.equal(app.get, get)
  t.equal(app.all, all)
})

t.test('a leg\'s shorthand throws what Fastify\'s own does', async (t) => {
  for (const [code, ...args] of [
    ['FST_ERR_ROUTE_DUPLICATED_HANDLER', '/', { handler }, handler],
    ['FST_ERR_ROUTE_HANDLER_NOT_FN', '/', { handler: 'a' }, handler],
    ['FST_ERR_ROUTE_OPTIONS_NOT_OBJ', '/', handler, handler],
    ['FST_ERR_ROUTE_OPTIONS_NOT_OBJ', '/', null, handler],
    ['FST_ERR_ROUTE_OPTIONS_NOT_OBJ', '/', [], handler],
    ['FST_ERR_ROUTE_MISSING_HANDLER', '/', {}],
    ['FST_ERR_INVALID_URL', undefined, handler]
  ]) {
    t.throws(() => Fastify().post(...args), { code })
    await t.rejects(endpoint({ modern: async (leg) => { leg.post(...args) } }), { code })
  }
})

t.test('Fastify adds a slash to the URL in the options that an onRoute hook has kept', async (t) => {
  const kept = []
  const app = Fastify().addHook('onRoute', (route) => { kept.push(route) })
  await app.register(async (child) => { child.post('/', handler) }, { prefix: '/plain' })
  t.strictSame(kept.splice(0).map(({ url }) => url), ['/plain/'])
  await endpoint({}, app)
  t.strictSame(new Set(kept.map(({ url }) => url)), new Set(['/mcp']))
})

t.test('a media type whose parameters Fastify cannot read gets the endpoint\'s own 415', async (t) => {
  const headers = { 'content-type': 'application/json; charset' }
  refused(t, await inject(await endpoint(), { headers, body: '{}' }), 415, -32600, /must be application\/json/)
})

t.test('an encapsulated context has its parent as its prototype, and the app has no such parent', async (t) => {
  const app = Fastify()
  t.plan(2)
  await app.register(async (child) => { t.equal(Object.getPrototypeOf(child), app) }, { prefix: '/api' })
  t.notOk('route' in Object.getPrototypeOf(app))
})
