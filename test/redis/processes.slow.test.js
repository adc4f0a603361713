// Instances in processes of their own, with the official clients and no sticky routing.
import { ElicitRequestSchema, ResourceUpdatedNotificationSchema } from '@modelcontextprotocol/sdk/types.js'
import t from 'tap'
import { AUTO, callText, CLIENTS, connect, DEFAULT, V1 } from '../support/clients.js'
import { open, send, sleep, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { needs, serve } from '../support/process.js'
import { about, callTool, startRedis } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')

async function startInstance (t, redis) {
  const instance = await serve(t, 'test/redis/instance.js', { REDIS_PORT: redis.port })
  const control = async (path, body) => send(new URL(path, instance.url), { method: body ? 'POST' : 'GET', body })
  return Object.assign(instance, { control, probe: async () => (await control('/probe')).last })
}

async function startCluster (t, size) {
  const redis = await startRedis(t)
  return { redis, instances: await Promise.all(Array.from({ length: size }, () => startInstance(t, redis))) }
}

/** A client whose requests take turns among the instances that `pool` holds at the time. */
async function balancedClient (t, setup, pool) {
  let turn = 0
  const updates = []
  const prepare = (client) => {
    client.setRequestHandler(setup === V1 ? ElicitRequestSchema : 'elicitation/create', () => ({ action: 'accept', content: { name: 'answered' } }))
    client.setNotificationHandler(setup === V1 ? ResourceUpdatedNotificationSchema : 'notifications/resources/updated', ({ params }) => updates.push(params.uri))
  }
  const balance = (_url, init) => fetch(pool[turn++ % pool.length].url, init)
  return Object.assign(await connect(t, setup, pool[0].url, { capabilities: { elicitation: {} }, prepare, fetch: balance }), { updates })
}

t.test('every kind of request works on any instance', redisNeeded, async (t) => {
  const { instances } = await startCluster(t, 3)
  const total = async (field) => (await Promise.all(instances.map(({ probe }) => probe()))).reduce((sum, probe) => sum + probe[field], 0)
  for (const [index, setup] of CLIENTS.entries()) {
    const client = await balancedClient(t, setup, instances)
    for (let turn = 0; turn < 3; turn++) t.strictSame([await callText(client, 'add', { a: turn, b: 1 }), await callText(client, 'ask')], [String(turn + 1), 'answered'], setup.name)
    const cancellation = new AbortController()
    const call = callText(client, 'wait', {}, { signal: cancellation.signal })
    await until(async () => await total('waiting') === index + 1)
    cancellation.abort()
    await t.rejects(call)
    t.ok(await until(async () => await total('aborted') === index + 1))
  }
})

t.test('a notification reaches the streams of both eras on every instance, once each', redisNeeded, async (t) => {
  const { instances: [a, b] } = await startCluster(t, 2)
  const streams = []
  for (const [home, holder] of [[a, a], [a, b], [b, a], [b, b]]) {
    const headers = await shakeHands(home.url)
    await send(holder.url, { headers, body: rpc('resources/subscribe', { uri: 'test://a' }) })
    streams.push(await open(holder.url, { method: 'GET', headers }))
  }
  const notifications = { toolsListChanged: true, resourceSubscriptions: ['test://a'] }
  for (const { url } of [a, b]) streams.push(await open(url, modern('subscriptions/listen', { notifications })))
  const heard = ({ messages }) => messages.map(({ method }) => method).filter((method) => !method.endsWith('acknowledged')).sort()
  await a.control('/notify', { kind: 'resourceUpdated', uri: 'test://a' })
  await b.control('/notify', { kind: 'toolsChanged' })
  await until(() => streams.every((stream) => heard(stream).length >= 2))
  await sleep(100)
  t.strictSame(streams.map(heard), Array(6).fill(['notifications/resources/updated', 'notifications/tools/list_changed']))
})

for (const setup of [DEFAULT, V1]) {
  t.test(`${setup.name}: after kill -9 the session goes on, and its calls in flight fail and are not run again`, redisNeeded, async (t) => {
    const { instances: [a, b] } = await startCluster(t, 2)
    const pool = [a, b]
    const client = await balancedClient(t, setup, pool)
    await client.subscribeResource({ uri: 'test://a' })
    const before = JSON.parse(await callText(client, 'about'))
    t.equal(before.home, (await a.probe()).name)
    // One goes straight to the home and one through the relay. Neither may be left to the client's timeout.
    const calls = [1, 2].map(() => callText(client, 'wait', {}, { timeout: 600_000 }).catch((error) => error))
    await until(async () => (await a.probe()).waiting === 2)
    await sleep(100)
    pool.shift()
    await a.stop('SIGKILL')
    for (const call of calls) t.match(await call, { code: -32603, message: /was not repeated/ })
    const after = JSON.parse(await callText(client, 'about'))
    t.strictSame([after.home, after.revision, after.capabilities], [(await b.probe()).name, before.revision, before.capabilities])
    t.equal((await b.probe()).waiting, 0)
    t.equal(await callText(client, 'ask'), 'answered')
    t.ok(await until(async () => {
      await b.control('/notify', { kind: 'resourceUpdated', uri: 'test://a' })
      return client.updates.includes('test://a')
    }))
    t.equal((await send(b.url, { headers: { 'mcp-session-id': client.transport.sessionId, 'x-user': 'another' }, body: rpc('ping') })).status, 404)
  })
}

t.test('a rolling restart loses no call', redisNeeded, async (t) => {
  const { redis, instances: pool } = await startCluster(t, 2)
  const client = await balancedClient(t, V1, pool)
  const modernClient = await balancedClient(t, AUTO, pool)
  let calls = 0
  const stopped = new AbortController()
  const load = (async () => {
    while (!stopped.signal.aborted) for (const caller of [client, modernClient]) calls += Number(await callText(caller, 'add', { a: 0, b: 1 }))
  })()
  for (let round = 0; round < 2; round++) {
    pool.push(await startInstance(t, redis))
    const leaving = pool.shift()
    const before = calls
    await Promise.race([load, until(() => calls > before + 2)])
    t.equal(await leaving.stop('SIGTERM'), 0)
  }
  stopped.abort()
  await t.resolves(load)
  t.strictSame(JSON.parse(await callText(client, 'about')).capabilities, { elicitation: { form: {} } })
})

t.test('a frozen home loses its sessions, and drops its copies when it wakes', redisNeeded, async (t) => {
  const { instances: [a, b] } = await startCluster(t, 2)
  const headers = await shakeHands(a.url)
  const stale = await open(a.url, { headers, body: callTool('wait') })
  await until(async () => (await a.probe()).waiting === 1)
  a.signal('SIGSTOP')
  t.match(await send(b.url, { headers, body: rpc('ping') }), { status: 503, text: /no longer be reached/ })
  const { name } = await b.probe()
  t.equal((await about(b.url, headers)).home, name)
  a.signal('SIGCONT')
  await stale.ended
  t.equal((await about(a.url, headers)).home, name)
  t.equal((await a.probe()).aborted, 1)
})
