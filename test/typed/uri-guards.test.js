import t from 'tap'
import { newServer, serve } from '../support/catalog.js'
import { open, until } from '../support/http.js'
import { handshake, modern } from '../support/messages.js'

const visible = ({ request }) => request.headers['x-admin'] === 'yes'
const ADMIN = { headers: { 'x-admin': 'yes' } }
const served = () => 'served'
const SPELLINGS = [
  'doc://secret', 'doc://%73ecret', 'doc://%73%65cret', 'doc://SECRET', 'doc://secret/', 'doc://./secret', 'doc:///secret', 'doc://secret?v=1', 'doc://secret#top',
  'doc://a/caf%C3%A9', 'doc://a/caf%c3%a9', 'doc://a%2Fcaf%C3%A9', 'doc://a%5Ccaf%C3%A9', 'doc://a//cafe%CC%81',
  'doc://admin/1', 'doc://%61dmin/1', 'doc://admin%2F1%3F', 'doc://admin/./1', 'doc://%68r/a/b'
]
const withGuarded = (guard, options) => newServer(options)
  .resource('doc://secret', guard, served).resource('doc://a/caf%C3%A9', guard, served)
  .resource('doc://admin/{id}', guard, served).resource('doc://hr/{+path}', guard, served)
const CATCH_ALLS = {
  template: (server) => server.resource('doc://{+path}', {}, served),
  method: (server) => server.method('resources/read', {}, ({ uri }) => ({ contents: [{ uri, text: 'served' }] }))
}

for (const [kind, withCatchAll] of Object.entries(CATCH_ALLS)) {
  t.test(`a ${kind} serves no spelling of a guarded URI to those who may not read it`, async (t) => {
    const hidden = await serve(t, withCatchAll(withGuarded({ visible }, { cacheScope: 'public' })))
    const scoped = await serve(t, withCatchAll(withGuarded({ scopes: ['read'] })))
    for (const uri of [...SPELLINGS, ...kind === 'method' ? ['doc://x/../secret'] : []]) {
      for (const era of [modern, handshake]) {
        t.match((await hidden(era('resources/read', { uri }))).last.error, { message: 'Resource not found' }, uri)
        t.equal((await scoped(era('resources/read', { uri }))).status, 403, uri)
      }
      t.match(await hidden.result(modern('resources/read', { uri }, ADMIN)), { contents: [{ text: 'served' }], cacheScope: 'private' }, uri)
    }
    t.equal((await hidden.result(modern('resources/read', { uri: 'doc://secrets' }))).cacheScope, 'public')
    t.match((await hidden(handshake('resources/read', { uri: `doc://secret${'/'.repeat(20_000)}` }))).last.error, { code: -32602 })
  })

  t.test(`nor can they subscribe to one through a ${kind}`, async (t) => {
    const ask = await serve(t, withCatchAll(withGuarded({ visible })))
    const resourceSubscriptions = [...SPELLINGS, 'doc://open']
    for (const [options, expected] of [[{}, ['doc://open']], [ADMIN, resourceSubscriptions]]) {
      const stream = await open(ask.url, modern('subscriptions/listen', { notifications: { resourceSubscriptions } }, options))
      t.strictSame((await until(() => stream.last)).params.notifications.resourceSubscriptions, expected)
      stream.drop()
    }
  })
}

t.test('guards add up, and one that is less specific leaves a URI alone', async (t) => {
  const server = newServer().resource('doc://{+path}', { visible }, served).resource('doc://open/{id}', {}, served)
    .resource('doc://own/{id}', { visible: async ({ request }) => 'x-user' in request.headers }, served)
  const ask = await serve(t, server)
  const mayRead = async (uri, headers) => 'result' in (await ask(modern('resources/read', { uri }, { headers }))).last
  t.ok(await mayRead('doc://open/1'))
  t.ok(await mayRead('doc://own/%61', { 'x-user': 'a' }))
  server.resource('doc://own/a', { visible }, served)
  const callers = [{ 'x-user': 'a' }, ADMIN.headers, { 'x-user': 'a', ...ADMIN.headers }]
  t.strictSame(await Promise.all(callers.map((headers) => mayRead('doc://own/%61', headers))), [false, false, true])
  server.removeResource('doc://own/a')
  t.ok(await mayRead('doc://own/%61', { 'x-user': 'a' }))
})

t.test("a template's list names no guarded URI", async (t) => {
  const list = () => ['doc://open', ...SPELLINGS].map((uri) => ({ uri }))
  const ask = await serve(t, withGuarded({ visible }).resource('doc://{+path}', { list }, served))
  t.strictSame((await ask.result(modern('resources/list'))).resources.map(({ uri }) => uri), ['doc://open'])
})

t.test('no variable brings a segment that climbs out', async (t) => {
  const ask = await serve(t, newServer().resource('one://docs/{name}', {}, served).resource('any://docs/{+path}', {}, served)
    .resource('list://docs{/parts*}', {}, served).resource('query://docs{?file}', {}, served))
  const read = async (uri) => (await ask(handshake('resources/read', { uri }))).last
  for (const start of ['one://docs/', 'any://docs/', 'list://docs/', 'query://docs?file=']) {
    for (const rest of ['..', '../etc', 'a/../../etc', '..%2F..%2Fetc', '%2e%2E%2fetc', 'a%5C..%5Cetc', '%252e%252e%252fetc', '.%09.%2Fetc', '..%3Fa']) {
      t.equal((await read(start + rest)).error?.code, -32002, start + rest)
    }
    for (const rest of ['a..b', '..a', 'a..', '...', 'a%2Fb']) t.ok((await read(start + rest)).result, start + rest)
  }
})
