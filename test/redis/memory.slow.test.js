// A Redis that has reached `maxmemory`.
import t from 'tap'
import { open, send, until } from '../support/http.js'
import { initialize, rpc } from '../support/messages.js'
import { needs } from '../support/process.js'
import { about, keyOf, startInstances, startProxy, startRedis, subscribe, warnings } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')
const timeout = 20_000
const status = async ({ url }, headers) => (await send(url, { headers, body: rpc('ping') })).status
const unknown = () => ({ 'mcp-session-id': crypto.randomUUID() })

/** Has Redis evict the records of these sessions. Its policy spares keys that do not expire. */
async function evict ({ client }, ...sessions) {
  const spare = 'for _, key in ipairs(redis.call("KEYS", "*:lease:*")) do redis.call("PERSIST", key) end'
  await client.multi().eval(spare, 0).config('SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', 1).exec()
  await until(async () => await client.exists(sessions.map(keyOf)) === 0)
  await client.config('SET', 'maxmemory', 0)
}

t.test('only a policy that can evict gets a warning, and only once', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const counts = []
  for (const [policy, limit] of [['allkeys-lru', 0], ['noeviction', '1gb'], ['volatile-lru', '1gb']]) {
    await redis.client.config('SET', 'maxmemory-policy', policy, 'maxmemory', limit)
    const [a] = await startInstances(t, redis, 1)
    await redis.client.client('KILL', 'TYPE', 'pubsub')
    await until(() => a.app.lines.filter(({ msg }) => /reached Redis/.test(msg)).length >= 2)
    counts.push(warnings(a).filter(({ msg }) => msg.includes(`maxmemory-policy ${policy}`)).length)
    await a.app.close()
  }
  t.strictSame(counts, [0, 0, 1])
})

t.test('a home writes an evicted record again, whichever instance is asked', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a] = await startInstances(t, redis, 1, { timeout })
  const [headers, deleted] = [await shakeHands(a.url), await shakeHands(a.url)]
  await redis.client.del(keyOf(deleted))
  t.equal(await status(a, deleted), 404, 'a record that someone deleted stays deleted')
  const record = await redis.client.hgetall(keyOf(headers))
  await evict(redis, headers)
  t.equal(await status(a, unknown()), 404)
  const [b, c] = await startInstances(t, redis, 2, { timeout })
  await startInstances(t, redis, 1, { timeout, sessions: false })
  for (const instance of [a, b, c]) {
    await evict(redis, headers)
    t.equal(await status(instance, { ...headers, 'x-user': 'another' }), 404)
    await evict(redis, headers)
    t.equal(await status(instance, headers), 200)
    t.strictSame(await redis.client.hgetall(keyOf(headers)), record)
  }
  t.equal(a.probe.built + b.probe.built + c.probe.built, 2)
  await send(b.url, { method: 'DELETE', headers })
  t.strictSame([await status(a, headers), await status(b, headers)], [404, 404])
})

t.test('a busy session outlasts the eviction of its record and of its lease', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a] = await startInstances(t, redis, 1, { timeout: 1000, sessions: { idleTimeout: 3000 } })
  const headers = await shakeHands(a.url)
  await open(a.url, { method: 'GET', headers })
  await evict(redis, headers)
  await until(() => redis.client.exists(keyOf(headers)))
  await redis.client.config('SET', 'maxmemory', 1)
  await until(async () => await redis.client.dbsize() === 0)
  await redis.client.config('SET', 'maxmemory', 0)
  await until(() => redis.client.exists(keyOf(headers)))
  t.strictSame([(await about(a.url, headers)).home, a.probe.built], [a.name, 1])
})

t.test('an id gets 503 while an instance that may hold it cannot say', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a] = await startInstances(t, redis, 1, { timeout })
  const headers = await shakeHands(a.url)
  await evict(redis, headers)
  await redis.client.del(await redis.client.keys('*:lease:*'))
  const [b] = await startInstances(t, redis, 1, { timeout: 1000 })
  t.strictSame([await status(b, headers), await redis.client.exists(keyOf(headers))], [503, 0], 'a home with no lease')
  await subscribe(t, redis, 'mcp:/mcp:db0:peers')
  t.equal(await status(b, unknown()), 503, 'a silent instance')
})

t.test('a home that is still recovering writes no record for a peer', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  await redis.client.acl('SETUSER', 'home', 'on', '>secret', '~*', '&*', '+@all')
  const [a] = await startInstances(t, redis, 1, { timeout: 1000, redis: { username: 'home', password: 'secret', enableReadyCheck: false } })
  const [b] = await startInstances(t, redis, 1, { timeout: 1000 })
  const headers = await shakeHands(a.url)
  await redis.client.acl('SETUSER', 'home', '-info')
  await redis.client.client('KILL', 'USER', 'home')
  await until(() => warnings(a).some(({ err }) => /NOPERM/.test(err?.message)))
  await evict(redis, headers)
  t.strictSame([await status(b, headers), await redis.client.exists(keyOf(headers))], [503, 0])
  await redis.client.acl('SETUSER', 'home', '+info')
  t.equal((await about(b.url, headers)).home, a.name)
})

t.test('a record that is being deleted is not taken for an evicted one', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [[a], [b]] = [await startInstances(t, proxy, 1, { timeout }), await startInstances(t, redis, 1, { timeout })]
  await evict(redis, await shakeHands(a.url))
  const headers = await shakeHands(a.url)
  const lookUp = proxy.hold()
  const deleted = send(a.url, { method: 'DELETE', headers })
  await until(() => lookUp.replies.length > 0)
  lookUp.release()
  const removal = proxy.hold()
  await until(async () => await redis.client.exists(keyOf(headers)) === 0)
  t.equal(await status(b, headers), 404)
  removal.release()
  t.strictSame([(await deleted).status, await redis.client.exists(keyOf(headers))], [200, 0])
})

t.test('a full Redis refuses new sessions, says why once, and serves the others', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a, b] = await startInstances(t, redis, 2, { timeout: 2000 })
  const headers = await shakeHands(a.url)
  await redis.client.config('SET', 'maxmemory', 1)
  for (let count = 0; count < 3; count++) t.equal((await send(a.url, { body: initialize() })).status, 503)
  const [lease] = await redis.client.keys('*:lease:*')
  const expiry = await redis.client.pexpiretime(lease)
  await until(async () => await redis.client.pexpiretime(lease) > expiry)
  t.strictSame((await send(b.url, { headers, body: rpc('logging/setLevel', { level: 'error' }) })).last.result, {})
  t.strictSame(warnings(a).map(({ err }) => err.message.includes('OOM')), [true])
  await redis.client.config('SET', 'maxmemory', 0)
  t.equal((await send(a.url, { body: initialize() })).status, 200)
})
