import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { loggingApp, refused } from '../support/endpoint.js'
import { record, tenant } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { KINDS, newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const owner = ({ headers }) => headers['x-user']
const as = (user, tenant) => ({ 'x-user': user, 'x-tenant': tenant })
const ping = async (url, headers) => (await send(url, { headers, body: rpc('ping') })).status
const notifications = { toolsListChanged: true, resourcesListChanged: true, resourceSubscriptions: ['test://a'] }
const listen = (url, headers) => open(url, modern('subscriptions/listen', { notifications }, { headers }))

const addResource = (mcp) => mcp.registerResource('a', 'test://a', {}, () => ({ contents: [] }))

async function serve (t, options, extend) {
  const server = sdkServer(sdkFactory(newProbe(), extend), options)
  return { server, seen: record(server), ...await serveLegs(t, server) }
}

t.test('session hooks hear of each way to end', async (t) => {
  let mcp
  const { app, url, server, seen } = await serve(t, { tenant, sessions: { owner, maxPerOwner: 1 } }, (built) => { mcp = built })
  server.addHook('onSessionStart', () => { throw new Error('thrown') }).addHook('onSessionEnd', () => new Promise(() => {}))
  const begin = () => shakeHands(url, { headers: as('a', 'x') })
  const headers = await begin()
  await send(url, { method: 'DELETE', headers })
  const session = { id: headers['mcp-session-id'], owner: 'a', tenant: 'x', client: { name: 'test', version: '1' } }
  t.strictSame(seen.sessions, [session, { ...session, reason: 'deleted' }])
  await begin()
  await begin()
  await server.endSessions('a')
  await begin()
  await mcp.close()
  await begin()
  await app.close()
  t.strictSame(seen.reasons(), ['deleted', 'displaced', 'revoked', 'closed', 'shutdown'].flatMap((reason) => ['start', reason]))
})

t.test('a session with no owner ends when it is idle', async (t) => {
  const { url, seen } = await serve(t, { sessions: { idleTimeout: 20 } })
  await shakeHands(url)
  await until(() => seen.sessions.length === 2)
  t.strictSame([seen.reasons(), seen.sessions[1].owner], [['start', 'idle'], undefined])
})

t.test('tenants share no session, cap or notification', async (t) => {
  const { url, server, seen } = await serve(t, { tenant, sessions: { owner, maxPerOwner: 1 } }, addResource)
  const sessions = []
  const streams = []
  for (const name of ['x', 'y']) {
    const headers = await shakeHands(url, { headers: as('a', name) })
    await send(url, { headers, body: rpc('resources/subscribe', { uri: 'test://a' }) })
    sessions.push(headers)
    streams.push(await open(url, { method: 'GET', headers }), await listen(url, as('a', name)))
  }
  t.strictSame([await ping(url, sessions[0]), await ping(url, { ...sessions[0], 'x-tenant': 'y' })], [200, 404])
  t.strictSame([seen.before.at(-1).tenant, seen.before.at(-1).client], ['y', undefined])
  refused(t, await send(url, modern('tools/list')), 500, -32603, 'Internal error.')

  server.notify.toolsChanged({ tenant: 'x' })
  server.notify.toolsChanged({ tenant: 'y' })
  server.notify.resourceUpdated('test://a', { tenant: 'y' })
  server.notify.promptsChanged({ tenant: 'z' })
  server.notify.resourcesChanged()
  await until(() => streams.every(({ text }) => text.includes('resources/list_changed')))
  const heard = streams.map(({ messages }) => messages.map(({ method }) => method.slice(14)).filter((method) => !method.startsWith('subscriptions')))
  const ofX = ['tools/list_changed', 'resources/list_changed']
  const ofY = ['tools/list_changed', 'resources/updated', 'resources/list_changed']
  t.strictSame(heard, [ofX, ofX, ofY, ofY])
})

t.test('with tenants, an update of a resource says whom it is for', async (t) => {
  const { url, server } = await serve(t, { tenant }, addResource)
  const streams = [await listen(url, as('a', 'x')), await listen(url, as('a', 'y'))]
  t.throws(() => server.notify.resourceUpdated('test://a'), { name: 'TypeError', message: /allTenants/ })
  t.throws(() => server.notify.resourceUpdated('test://a', { allTenants: false }), TypeError)
  server.notify.resourceUpdated('test://a', { allTenants: true })
  t.ok(await until(() => streams.every(({ last }) => last?.params.uri === 'test://a')))
})

t.test('a mistake in naming a tenant does not reach all of them', async (t) => {
  const server = KINDS.sdk(newProbe(), { tenant })
  for (const audience of ['x', { tenant: undefined }, { tenant: '' }, { tenantId: 'x' }, null]) {
    t.throws(() => server.notify.toolsChanged(audience), TypeError)
    await t.rejects(server.endSessions('a', audience), TypeError)
  }
  for (const name of [undefined, '']) await t.rejects(server.endSessions(name), /name of an owner/)
  const { notify } = KINDS.sdk(newProbe())
  t.doesNotThrow(() => notify.toolsChanged('change'), 'with no tenants it can be a listener')
  t.throws(() => notify.toolsChanged({ tenant: 1 }), TypeError)
})

t.test('endSessions ends the sessions and streams of one owner', async (t) => {
  const { url, server } = await serve(t, { tenant, sessions: { owner } })
  const callers = []
  for (const who of [as('a', 'x'), as('a', 'y'), as('b', 'x')]) {
    const headers = await shakeHands(url, { headers: who })
    callers.push({ headers, streams: [await open(url, { method: 'GET', headers }), await listen(url, who)] })
  }
  await listen(url, as(undefined, 'x'))
  t.strictSame(server.stats(), { ready: true, sessions: 3, streams: 7, calls: 0 })
  const pings = () => Promise.all(callers.map(({ headers }) => ping(url, headers)))

  await server.endSessions('a', { tenant: 'x' })
  t.strictSame(await Promise.all(callers[0].streams.map(({ ended }) => ended)), [true, true])
  t.match(callers[0].streams[1].last.error.message, 'The server ended this stream.')
  t.strictSame(await pings(), [404, 200, 200])
  await server.endSessions('a')
  t.strictSame(await pings(), [404, 404, 200])
  await until(() => server.stats().streams === 3)
  t.strictSame(server.stats(), { ready: true, sessions: 1, streams: 3, calls: 0 })
})

for (const [kind, create] of Object.entries(KINDS)) {
  t.test(`${kind}: a server is ready from the app's start until it closes`, async (t) => {
    const server = create(newProbe())
    const states = [server.stats().ready]
    const app = await loggingApp().register(mcpEra, server.legs)
    states.push(server.stats().ready)
    await app.ready()
    t.strictSame(server.stats(), { ready: true, sessions: 0, streams: 0, calls: 0 })
    await server.endSessions('a')
    await app.close()
    t.strictSame([...states, server.stats().ready], [false, false, false])
  })
}
