import { sdkServer } from 'fastify-mcp-era/sdk'
import t from 'tap'
import { newServer, serve } from '../support/catalog.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { tenant } from '../support/hooks.js'
import { open, until } from '../support/http.js'
import { handshake, modern, text } from '../support/messages.js'
import { newProbe, sdkFactory, shakeHands } from '../support/servers.js'
import { as, counter, hearing, listenTo, names, owner, warnings } from './support.js'

const notes = (options) => newServer(options).resource('note://{id}', {}, ({ id }) => id)
  .resource('note://secret', { visible: () => false }, () => '')

async function sessionOn (t, ask, headers) {
  const session = await shakeHands(ask.url, { headers })
  const stream = hearing(await open(ask.url, { method: 'GET', headers: session }))
  t.teardown(() => stream.drop())
  return Object.assign(stream, { send: (method, params) => ask(handshake(method, params, { headers: session })) })
}

t.test('a session with no owner keeps its own state, which ends with it', async (t) => {
  const made = []
  const ask = await serve(t, newServer({ sessions: {} }).mount(newServer().mount(counter({}, made))))
  const sessions = [await shakeHands(ask.url), await shakeHands(ask.url)]
  const count = async (headers) => (await ask.result(handshake('tools/call', { name: 'count' }, { headers }))).content[0].text
  t.strictSame([await count(sessions[0]), await count(sessions[0]), await count(sessions[1])], ['1', '2', '1'])
  const running = () => made.filter((server) => server.isConnected()).length
  t.equal(running(), 2)
  await ask({ method: 'DELETE', headers: sessions[0] })
  await until(() => running() === 1)

  t.strictSame(names(await ask.result(modern('tools/list'))), [], 'a caller with no name gets no such server')
  t.strictSame(warnings(ask.app), ['A mounted MCP server was left out of a list'])
})

t.test('an owner has one server in both eras, until its sessions are ended', async (t) => {
  const server = newServer({ sessions: { owner } }).mount(counter())
  const { url } = await serve(t, server)
  const count = async (setup, user) => callText(await connect(t, setup, url, as({ 'x-user': user })), 'count')
  for (const [index, setup] of CLIENTS.entries()) {
    t.strictSame([await count(setup, 'ada'), await count(setup, 'bob')], [`${index + 1}`, `${index + 1}`])
  }
  await server.endSessions('ada')
  t.strictSame([await count(CLIENTS[0], 'ada'), await count(CLIENTS[0], 'bob')], ['1', '4'])
})

t.test('a mounted server\'s own owner, tenant and authInfo hold', async (t) => {
  const who = sdkServer(sdkFactory(newProbe(), (server) => server.registerTool('who', {}, ({ http }) => text(http.authInfo.token))), {
    authInfo: ({ headers }) => ({ token: headers['x-user'], clientId: '', scopes: [] })
  })
  const ask = await serve(t, newServer().mount(who).mount(counter({ sessions: { owner }, tenant })).mount(notes({ sessions: false })))
  const call = async (name, user, team) =>
    (await ask.result(modern('tools/call', { name }, { headers: { 'x-user': user, 'x-tenant': team } }))).content[0].text
  t.equal(await call('who', 'ada', 'a'), 'ada')
  t.strictSame([await call('count', 'ada', 'a'), await call('count', 'ada', 'a'), await call('count', 'ada', 'b'), await call('count', 'bob', 'a')], ['1', '2', '1', '1'])
  t.equal(await call('who', 'ada'), 'ada', 'one that cannot name the tenant takes only its own tools away')
})

t.test('a change of one owner\'s server reaches that owner alone', async (t) => {
  const server = newServer({ sessions: { owner } }).resource('own://last', {}, () => '').mount(counter())
  const ask = await serve(t, server)
  const streams = {}
  for (const user of ['ada', 'bob']) {
    const session = await sessionOn(t, ask, { 'x-user': user })
    await session.send('resources/subscribe', { uri: 'own://last' })
    streams[user] = [session, await listenTo(t, ask.url, ['own://last'], { 'x-user': user })]
  }
  await streams.ada[0].send('tools/call', { name: 'grow' })
  await until(() => streams.ada.every((stream) => stream.heard().includes('tools')))
  server.notify.resourceUpdated('own://last')
  await until(() => streams.bob.every((stream) => stream.heard().length > 0))
  t.strictSame(streams.bob.map((stream) => stream.heard()), [['own://last'], ['own://last']])
})

t.test('an update reaches the subscribers of its tenant who may read it', async (t) => {
  const [inner, locked] = [notes(), newServer().resource('locked://a', {}, () => '')]
  const ask = await serve(t, newServer({ sessions: {}, tenant }).mount(inner).mount(locked, { scopes: ['key'] }))
  const uris = ['note://1', 'note://2', 'note://secret', 'locked://a']
  const streams = []
  for (const team of ['a', 'b']) {
    const session = await sessionOn(t, ask, { 'x-tenant': team })
    for (const uri of [...uris, 'note://3']) await session.send('resources/subscribe', { uri })
    await session.send('resources/unsubscribe', { uri: 'note://3' })
    await session.send('logging/setLevel', { level: 'info' })
    streams.push(session, await listenTo(t, ask.url, uris, { 'x-tenant': team }))
  }
  await shakeHands(ask.url, { headers: { 'x-tenant': 'a' } })
  t.throws(() => inner.notify.resourceUpdated('note://1'), /has tenants/)
  inner.notify.resourceUpdated('note://1', { tenant: 'a' })
  locked.notify.resourceUpdated('locked://a', { allTenants: true })
  for (const id of ['secret', 3, 2]) inner.notify.resourceUpdated(`note://${id}`, { allTenants: true })
  await until(() => streams.every((stream) => stream.heard().includes('note://2')))
  const both = ['note://1', 'note://2']
  t.strictSame(streams.map((stream) => stream.heard()), [both, both, ['note://2'], ['note://2']])
})
