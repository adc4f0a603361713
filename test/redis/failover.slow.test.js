import { join } from 'node:path'
import { Redis } from 'ioredis'
import t from 'tap'
import { open, send, until } from '../support/http.js'
import { rpc } from '../support/messages.js'
import { freePort, launch, needs, REDIS_SERVER } from '../support/process.js'
import { about, keyOf, startInstances, startProxy, startRedis, warnings } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')

async function startPair (t) {
  const [primary, replica] = [await startRedis(t), await startRedis(t)]
  await primary.client.config('SET', 'repl-diskless-sync-delay', 0)
  // Otherwise the replica writes what it is sent to a file in the working directory.
  await replica.client.config('SET', 'repl-diskless-load', 'swapdb')
  await replica.client.replicaof('127.0.0.1', primary.port)
  await until(async () => /master_link_status:up/.test(await replica.client.info('replication')))
  return { primary, replica }
}

async function expectRecovery (t, redis, [a, b], headers, stream) {
  await until(async () => (await redis.client.pubsub('CHANNELS', '*:inbox:*')).length === 2)
  for (const { url } of [b, a]) t.equal((await about(url, headers)).home, a.name)
  t.ok(await until(() => {
    b.server.notify.toolsChanged()
    return stream.last
  }), 'the stream that stayed open works again')
}

t.test('the primary becomes a replica, and its address goes to another server', redisNeeded, async (t) => {
  const { primary, replica } = await startPair(t)
  const address = await startProxy(t, primary.port)
  const [a, b] = await startInstances(t, address, 2)
  await replica.client.replicaof('NO', 'ONE')
  // The new primary has never heard of this session.
  const headers = await shakeHands(a.url)
  const stream = await open(b.url, { method: 'GET', headers })
  await primary.client.replicaof('127.0.0.1', await freePort())
  t.equal((await send(a.url, { headers, body: rpc('ping') })).status, 503)
  address.target = replica.port
  await expectRecovery(t, replica, [a, b], headers, stream)
  t.equal(await replica.client.exists(keyOf(headers)), 1)
  t.equal(warnings(a).filter(({ err }) => /READONLY/.test(err?.message)).length, 1)
})

t.test('the two connections end up on different servers', redisNeeded, async (t) => {
  const [first, second] = [await startRedis(t), await startRedis(t)]
  const address = await startProxy(t, first.port)
  const [a, b] = await startInstances(t, address, 2)
  const headers = await shakeHands(a.url)
  const stream = await open(b.url, { method: 'GET', headers })
  address.target = second.port
  await first.client.client('KILL', 'TYPE', 'normal')
  await expectRecovery(t, second, [a, b], headers, stream)
  t.equal(warnings(a).filter(({ err }) => /different servers/.test(err?.message)).length, 1)
})

t.test('Sentinel comes up late, and then names a new primary', redisNeeded, async (t) => {
  const { primary, replica } = await startPair(t)
  const port = await freePort()
  const settings = [`port ${port}`, 'bind 127.0.0.1', `sentinel monitor main 127.0.0.1 ${primary.port} 1`]
  const file = join(t.testdir({ 'sentinel.conf': settings.join('\n') }), 'sentinel.conf')
  const [a, b] = await startInstances(t, {}, 2, { isAway: true, redis: { sentinels: [{ host: '127.0.0.1', port }], name: 'main', sentinelRetryStrategy: null } })
  await launch(t, REDIS_SERVER, [file, '--sentinel'], /\+slave/)
  const sentinel = new Redis({ host: '127.0.0.1', port }).on('error', () => {})
  t.teardown(() => sentinel.disconnect())
  await until(() => [a, b].every(({ app }) => app.lines.some(({ msg }) => /reached Redis/.test(msg))))
  t.equal(warnings(a).filter(({ err }) => /sentinels are unreachable/.test(err?.message)).length, 1)
  const headers = await shakeHands(a.url)
  const stream = await open(b.url, { method: 'GET', headers })
  // Sentinel refuses until it has heard from the replica.
  await until(() => sentinel.call('SENTINEL', 'FAILOVER', 'main').catch(() => false))
  await expectRecovery(t, replica, [a, b], headers, stream)
})
