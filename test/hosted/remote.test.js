import { redisCluster } from 'fastify-mcp-era/redis'
import { remoteServer } from 'fastify-mcp-era/remote'
import t from 'tap'
import { AUTO, callText, connect, V1 } from '../support/clients.js'
import { open, send, until } from '../support/http.js'
import { handshake, LATEST_HANDSHAKE, MODERN } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'
import { bridge, said, sdk1Remote, sdk2Remote } from './remote-servers.js'

function ours (t, probe) {
  const server = KINDS['typed, sessions'](probe)
  probe.toolsChanged = () => server.notify.toolsChanged()
  return serveLegs(t, server)
}

const REMOTES = { 'SDK 1.x': sdk1Remote, 'SDK 2.x, modern only': sdk2Remote, 'a typed server': ours }

for (const [name, start] of Object.entries(REMOTES)) {
  for (const setup of [AUTO, V1]) {
    t.test(`${name} serves a client of the ${setup.era} era`, async (t) => {
      const probe = newProbe()
      const remote = await start(t, probe)
      const { url } = await serveLegs(t, remoteServer({ url: remote.url }, { shared: setup === AUTO && start === sdk1Remote ? true : undefined }))
      let changes = 0
      const client = await connect(t, setup, url, { capabilities: { elicitation: { form: {} } } })
      client.fallbackRequestHandler = async () => ({ action: 'accept', content: { name: 'Ada' } })
      client.fallbackNotificationHandler = async ({ method }) => { if (method.includes('tools/list_changed')) changes++ }
      if (setup === AUTO) client.setRequestHandler('elicitation/create', client.fallbackRequestHandler)

      t.ok((await client.listTools()).tools.some(({ name }) => name === 'add'))
      t.equal(await callText(client, 'add', { a: 1, b: 2 }), '3')
      t.equal(await callText(client, 'ask'), 'Ada')

      const stop = new AbortController()
      await t.rejects(callText(client, 'wait', {}, { signal: stop.signal, onprogress: () => stop.abort() }), 'progress arrives')
      await until(() => probe.aborted === 1)

      if (setup === AUTO) await client.listen({ toolsListChanged: true })
      await until(() => {
        probe.toolsChanged()
        return changes > 0
      })
    })
  }
}

t.test('a session is opened, named in each request, and deleted at close', async (t) => {
  const remote = await sdk1Remote(t, newProbe(), { enableJsonResponse: true })
  const { app, call } = await bridge(t, { url: new URL(remote.url), headers: { 'X-Key': 'ours', Accept: 'text/html' } }, 'handshake')
  t.equal(said(await call('add', { a: 1, b: 2 }, { authorization: 'Bearer theirs', cookie: 'theirs=1', 'x-key': 'theirs' })), '3')
  await app.close()
  const [id] = remote.sessions.keys()
  t.strictSame(remote.seen.map(({ rpc, method, headers }) => [rpc ?? method, headers['mcp-session-id'], headers['mcp-protocol-version']]), [
    ['server/discover', undefined, MODERN],
    ['initialize', undefined, undefined],
    ...['GET', 'notifications/initialized', 'tools/call', 'DELETE'].map((it) => [it, id, LATEST_HANDSHAKE])
  ])
  t.ok(remote.seen.every(({ headers }) => headers['x-key'] === 'ours'))
  t.notMatch(JSON.stringify(remote.seen.map(({ headers }) => headers)), 'theirs')
  await until(() => remote.seen.every(({ isOver }) => isOver))
})

t.test('a stream that the remote closes on purpose is resumed', async (t) => {
  const probe = newProbe()
  const remote = await sdk1Remote(t, probe)
  const answer = (await bridge(t, remote.url, 'handshake')).call('poll')
  await until(() => remote.seen.some(({ headers }) => headers['last-event-id']))
  probe.release()
  t.equal(said(await answer), 'resumed')
  t.equal(remote.all('tools/call').length, 1)
})

t.test('a remote that has restarted gets a new session, and the call runs once', async (t) => {
  const remote = await sdk1Remote(t, newProbe())
  const { call } = await bridge(t, remote.url, 'handshake')
  t.equal(said(await call('add', { a: 1, b: 2 })), '3')
  await remote.stop()
  t.match(said(await call('add', { a: 1, b: 2 })), /connection to the remote server failed \(ECONN/)
  remote.sessions.clear()
  await remote.start()
  t.strictSame((await Promise.all([1, 2, 3].map((a) => call('add', { a, b: 2 })))).map(said), ['3', '4', '5'])
  t.equal(remote.sessions.size, 1)
})

t.test('a client that only listens gets a new session too', async (t) => {
  const probe = newProbe()
  const remote = await sdk1Remote(t, probe)
  const { url, session } = await bridge(t, remote.url, 'handshake')
  const listening = await open(url, { method: 'GET', headers: session })
  await until(() => remote.all('notifications/initialized').length === 1)
  await remote.stop()
  remote.sessions.clear()
  await remote.start()
  await until(() => listening.messages.length === 3)
  probe.toolsChanged()
  await until(() => listening.messages.length === 4)
  t.equal(listening.last.method, 'notifications/tools/list_changed')
})

t.test('in a cluster a session has one session of the remote, and Redis learns no key', needs('redis-server'), async (t) => {
  const [redis, remote] = [await startRedis(t), await sdk1Remote(t, newProbe())]
  const options = () => ({ cluster: redisCluster(redis.client) })
  const first = await bridge(t, `${remote.url}/secret?key=secret-1`, 'handshake', options())
  const second = await bridge(t, `${remote.url}/secret?key=secret-2`, 'modern', options())
  const add = handshake('tools/call', { name: 'add', arguments: { a: 1, b: 2 } }, { headers: first.session })
  t.equal(said((await send(second.url, add)).last), '3')
  t.equal(remote.sessions.size, 1)
  const keys = await redis.client.keys('*')
  t.notMatch([...keys, ...await Promise.all(keys.map((key) => redis.client.dump(key)))].join(), 'secret')
})

t.test('arguments that the remote wants in headers get there, as text', async (t) => {
  const remote = await sdk2Remote(t, newProbe())
  const { call } = await bridge(t, remote.url, 'handshake')
  for (const region of ['eu', 'a\r\nx-more: 1', ' Zürich ', '=?base64?YQ==?=', 'end ', '']) t.equal(said(await call('regional', { region })), region)
  t.equal(remote.all('tools/list').length, 1, 'the list is read once, though no client asked for it')
  t.equal(remote.all('tools/call')[1].headers['mcp-param-region'], 'eu')
  t.equal(said(await call('regional')), 'undefined')
  t.match(said(await call('no\nsuch')), 'not found')
  t.notOk(remote.seen.some(({ headers }) => headers['x-more']))
})

t.test('a bad remote is refused at once, with none of its values', async (t) => {
  const url = 'http://127.0.0.1/mcp'
  for (const [remote, message] of [
    [url, 'takes an object'],
    [{}, 'needs a "url"'],
    [{ url: 'secret' }, 'an http: or https: URL'],
    [{ url: 'file:///secret' }, 'an http: or https: URL'],
    [{ url, header: {} }, 'has no option "header"'],
    ...[{ key: 'secret\n' }, { key: undefined }, { key: 1 }, { 'a b': 'secret' }, new Headers({ key: 'secret' })]
      .map((headers) => [{ url, headers }, 'each with one line of text'])
  ]) {
    t.throws(() => remoteServer(remote), { code: 'FST_MCP_INVALID_OPTION', message: new RegExp(`^(?!.*secret).*${message}`) })
  }
})
