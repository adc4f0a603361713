import http2 from 'node:http2'
import { json } from 'node:stream/consumers'
import rateLimit from '@fastify/rate-limit'
import fc from 'fast-check'
import t from 'tap'
import { oauth } from 'fastify-mcp-era/oauth'
import { runs } from '../support/arbitraries.js'
import { inject } from '../support/endpoint.js'
import { listen, send } from '../support/http.js'
import { bearer, RESOURCE, startIssuer } from '../support/issuer.js'
import { modern, wire } from '../support/messages.js'
import { echo, object, routesApp, STRING, tool } from '../support/routes.js'

const REFUSED = /^Not run: the call would not reach /

/** Adds routes that note in `ran` each hook and handler of theirs that runs. */
function addOthers (app, ran, routes) {
  app.register(async (others) => {
    for (const hook of ['onRequest', 'preHandler', 'onSend', 'onResponse']) others.addHook(hook, async () => { ran.push(hook) })
    for (const [url, options] of routes) others.get(url, options ?? {}, () => String(ran.push(url)))
  })
}

t.test('any text arrives as it is, or the call is refused', async (t) => {
  const ran = []
  const schema = { querystring: object({ q: STRING, list: { type: 'array', items: STRING } }), body: object({ b: STRING }) }
  const { call } = await routesApp(t, (app) => {
    app.post('/a/:id/b', tool('a', schema), echo)
    app.post('/*', () => String(ran.push('other')))
  }, { fastify: { logger: false } })
  const nasty = ['a/b', '..', '.', '', '100%', '%2e%2e', '%2F', 'x?y=1#z', 'a\r\nX-Admin: 1', '\\', ';', '&x=1', '+', ' ', 'é😀', '\0']
  const text = fc.oneof(fc.array(fc.constantFrom(...nasty), { maxLength: 2 }).map((it) => it.join('')), fc.string({ unit: 'binary', maxLength: 6 }))
  await fc.assert(fc.asyncProperty(text, text, fc.array(text, { maxLength: 3 }), async (id, q, list) => {
    const { isError, structuredContent } = await call('a', { id, q, list, b: q })
    if (id === '.' || id === '..') return isError === true
    return JSON.stringify([structuredContent.params, structuredContent.query.q, structuredContent.query.list, Object.keys(structuredContent.query).length, structuredContent.body]) ===
      JSON.stringify([{ id }, q, list, 2, { b: q }])
  }), { ...runs(200), examples: nasty.map((it) => [it, it, [it, it]]) })
  t.strictSame(ran, [])
})

t.test('each kind of path', async (t) => {
  const ran = []
  const { data, text } = await routesApp(t, (app) => {
    const paths = { id: '/issues/:id', files: '/files/*', near: '/near/:lat-:lng/x', png: '/img/:n(^(\\d|\\))+).png', opt: '/posts/:id?', verb: '/job/:id(^\\w+)::run', colon: '/a::b/100%' }
    for (const [name, url] of Object.entries(paths)) app.get(url, tool(name), ({ params, url }) => [params, url])
    app.put('/:id?', tool('root'), ({ url }) => url).patch('*', tool('star'), ({ url }) => url)
    addOthers(app, ran, [['/issues/new'], ['/issues/'], ['/files/secret/:id'], ['/img/:other'], ['/*']])
  })
  for (const [name, args, params, url] of [
    ['id', { id: 'a/b' }, { id: 'a/b' }, '/issues/a%2Fb'],
    ['files', { wildcard: 'a b/c' }, { '*': 'a b/c' }, '/files/a%20b/c'],
    ['files', { wildcard: '' }, { '*': '' }, '/files/'],
    ['near', { lat: '1', lng: '2' }, { lat: '1', lng: '2' }, '/near/1-2/x'],
    ['png', { n: '12' }, { n: '12' }, '/img/12.png'],
    ['opt', {}, {}, '/posts'],
    ['opt', { id: '1' }, { id: '1' }, '/posts/1'],
    ['verb', { id: 'a' }, { id: 'a' }, '/job/a:run'],
    ['colon', {}, {}, '/a:b/100%25']
  ]) t.strictSame(await data(name, args), [params, url])
  t.strictSame([await text('root'), await text('star', { wildcard: '/a' })], ['/', '/a'])

  for (const [name, args] of [
    ['id', { id: 'new' }], ['id', { id: '' }], ['id', { id: '..' }], ['id', { id: 'x'.repeat(101) }], ['files', { wildcard: 'secret/1' }],
    ['files', { wildcard: 'a/../secret/1' }], ['near', { lat: '1', lng: '2-3' }], ['png', { n: 'x' }]
  ]) t.match(await text(name, args), REFUSED, JSON.stringify(args))
  t.equal(await text('id', { id: 'new' }), 'Not run: the call would not reach GET /issues/:id, as the router does not read "/issues/new" as meant.')
  t.match(await text('id', { id: '\ud800' }), 'arguments/id must be well-formed Unicode')
  t.strictSame(ran, [])
})

t.test('values that a URL cannot express', async (t) => {
  const querystring = object({ n: { type: ['number', 'null'] }, filter: object({ on: { type: 'boolean' } }), ids: { type: 'array' } })
  const { data, text } = await routesApp(t, (app) => app.get('/:id', tool('a', { params: object({ id: {} }), querystring }), echo))
  for (const query of [{ n: 1e21 }, { n: null }, { filter: { on: true } }, { ids: [] }, { ids: [[1], { a: 2 }] }]) {
    t.strictSame(await data('a', { id: true, ...query }), { params: { id: 'true' }, query })
  }
  t.match(await text('a', { id: [1] }), 'arguments/id must be a string, a number or a boolean')
})

t.test('a call that the router takes elsewhere runs nothing of that route', async (t) => {
  const ran = []
  const rewriteUrl = ({ url }) => url.replace('/old/moved', '/admin').replace('/old/gone', '/nowhere').replace('/old/tool', '/twin/a')
  const { text } = await routesApp(t, (app) => {
    app.get('/old/:id', tool('old'), () => 'old').get('/twin/:id', tool('twin'), () => 'twin')
    addOthers(app, ran, [['/admin'], ['/twin/:id(^\\d+)']])
  }, { fastify: { rewriteUrl } })
  t.strictSame([await text('old', { id: 'a' }), await text('twin', { id: 'a' })], ['old', 'twin'])
  for (const [name, id] of [['old', 'moved'], ['old', 'gone'], ['old', 'tool'], ['twin', '1']]) t.match(await text(name, { id }), /as the app sends this request elsewhere/)
  t.strictSame(ran, [])

  const seen = []
  const before = (app) => app.addHook('onRequest', async ({ url, mcpCall }, reply) => url === '/admin' && reply.send(seen.push(mcpCall)))
  const early = await routesApp(t, (app) => app.get('/old/:id', tool('old'), echo), { fastify: { rewriteUrl }, before })
  t.match(await early.text('old', { id: 'moved' }), REFUSED, 'not even a hook from before the plugin runs')
  t.strictSame(seen, [])
})

t.test('constraints', async (t) => {
  const ran = []
  const { text } = await routesApp(t, (app) => {
    app.get('/v', { ...tool('v1'), constraints: { version: '1.0.0' } }, () => 'one')
    app.get('/h', { ...tool('host'), constraints: { host: /^\w+\.example$/ } }, ({ host }) => host)
    app.get('/any', tool('any'), () => 'any')
    addOthers(app, ran, [['/v', { constraints: { version: '2.0.0' } }], ['/any', { constraints: { host: 'a.example' } }]])
  })
  t.strictSame([await text('v1'), await text('host', {}, { host: 'a.example' }), await text('any')], ['one', 'a.example', 'any'])
  t.match(await text('host'), REFUSED)
  t.match(await text('any', {}, { host: 'a.example' }), REFUSED)
  t.strictSame(ran, [])
})

t.test('the first hook sees the call and the token, and no outside request has either', async (t) => {
  const issuer = await startIssuer(t)
  const seen = []
  const { app, data } = await routesApp(t, (app) => app.get('/me', tool('me', {}, { scopes: ['me'] }), ({ headers }) => headers), {
    before: (app) => app.addHook('onRequest', async ({ url, mcpCall, mcpAuth, mcpEra }) => { seen.push([url, mcpCall?.era ?? mcpCall, mcpAuth?.subject, mcpEra]) }),
    endpoint: { auth: oauth({ resource: RESOURCE, issuer: issuer.url }) }
  })
  const token = bearer(await issuer.sign({ scope: 'me' }))
  const headers = await data('me', {}, { ...token, cookie: 'a=1', 'user-agent': 'agent' })
  t.strictSame(headers, { accept: 'application/json, */*;q=0.8', 'accept-encoding': 'identity', 'user-agent': 'agent', host: 'localhost:80' })
  await send((await listen(t, app)).replace('/mcp', '/me'), { method: 'GET', headers: { ...headers, ...token } })
  await app.inject({ url: '/me', headers: { ...headers, ...token } })
  t.strictSame(seen, [['/mcp', null, undefined, null], ['/me', 'modern', 'user-1', null], ['/me', null, undefined, null], ['/me', null, undefined, null]])
  t.equal((await inject(app, modern('tools/call', { name: 'me' }, { headers: bearer(await issuer.sign()) }))).statusCode, 403)
})

t.test('the route sees the caller\'s address, host and protocol', async (t) => {
  const where = ({ ip, ips, host, protocol }) => ({ ip, ips, host, protocol })
  const headers = { 'x-forwarded-for': '192.0.2.1, 192.0.2.2', 'x-forwarded-proto': 'https', 'x-forwarded-host': 'api.example' }
  for (const [trustProxy, ip] of [[false, '192.0.2.9'], [true, '192.0.2.1'], ['192.0.2.9', '192.0.2.2']]) {
    const { app } = await routesApp(t, (app) => app.get('/ip', tool('ip'), (request) => [where(request), where(request.mcpCall.request)]), { fastify: { trustProxy } })
    const response = await app.inject({ url: '/mcp', remoteAddress: '192.0.2.9', ...wire(modern('tools/call', { name: 'ip' }, { headers })) })
    const [inner, outer] = response.json().result.structuredContent
    t.strictSame([inner, inner.ip], [outer, ip])
  }
  const before = (app) => app.addHook('onRequest', async ({ url, socket }) => { if (url === '/mcp') Object.assign(socket, { remoteAddress: undefined, encrypted: true }) })
  const { data } = await routesApp(t, (app) => app.get('/ip', tool('ip'), where), { before })
  t.strictSame(await data('ip'), { host: 'localhost:80', protocol: 'https' }, 'no address is not loopback')
})

t.test('over HTTP/2, the authority is the host', async (t) => {
  const { app } = await routesApp(t, (app) => app.get('/host', tool('host'), ({ host }) => host), { fastify: { http2: true } })
  const url = new URL(await listen(t, app))
  const session = http2.connect(url.origin)
  const { headers, body } = wire(modern('tools/call', { name: 'host' }))
  const { result } = await json(session.request({ ':method': 'POST', ':path': '/mcp', ...headers }).end(body))
  session.close()
  t.equal(result.content[0].text, url.host)
})

t.test('each log line of the route names the MCP request', async (t) => {
  const childLoggerFactory = (logger, bindings) => logger.child({ ...bindings, own: true })
  const { app, call } = await routesApp(t, (app) => app.get('/a', { ...tool('a'), childLoggerFactory }, ({ log }) => { log.info('working'); return 'a' }))
  await call('a')
  const { reqId } = app.lines.find(({ req }) => req?.url === '/mcp')
  t.strictSame(app.lines.filter(({ own }) => own).map(({ msg, mcpReqId }) => [msg, mcpReqId]),
    [['incoming request', reqId], ['working', reqId], ['request completed', reqId]])
})

t.test('a route\'s own rate limit can hold for calls that the app\'s skips', async (t) => {
  const { text } = await routesApp(t, async (app) => {
    await app.register(rateLimit, { max: 1, allowList: (request) => request.mcpCall !== null })
    app.get('/free', tool('free'), () => 'ok').get('/strict', { config: { mcp: true, rateLimit: { max: 1, allowList: [] } } }, () => 'ok')
  })
  t.strictSame([await text('free'), await text('free'), await text('get_strict')], ['ok', 'ok', 'ok'])
  t.match(await text('get_strict'), /^429 Too Many Requests/)
})
