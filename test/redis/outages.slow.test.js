import t from 'tap'
import { refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { initialize, modern, rpc } from '../support/messages.js'
import { needs } from '../support/process.js'
import { about, callTool, keyOf, startInstances, startProxy, startRedis, subscribe } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')
const ping = (url, headers) => send(url, { headers, body: rpc('ping', {}, String(Math.random())) })
const lostRedis = ({ app }) => app.lines.some(({ msg }) => /lost Redis/.test(msg))

const OUTAGES = {
  'dies and comes back empty': [(redis) => redis.stop(), (redis) => redis.start()],
  freezes: [(redis) => redis.signal('SIGSTOP'), (redis) => redis.signal('SIGCONT')]
}

for (const [name, [begin, end]] of Object.entries(OUTAGES)) {
  t.test(`Redis ${name}`, redisNeeded, async (t) => {
    const redis = await startRedis(t)
    const [a, b] = await startInstances(t, redis, 2, { timeout: 500 })
    const headers = await shakeHands(a.url)
    const stream = await open(b.url, { method: 'GET', headers })
    const relayed = await open(b.url, { headers, body: callTool('wait', 1) })
    const local = await open(a.url, { headers, body: callTool('wait', 2) })
    await until(() => a.probe.waiting === 2)
    await begin(redis)
    a.server.notify.promptsChanged()
    for (const { url } of [a, b]) {
      for (const answer of [await ping(url, headers), await send(url, { body: initialize() }), await send(url, { method: 'DELETE', headers })]) {
        refused(t, answer, 503, -32603, /session store cannot be reached/)
      }
      t.equal((await send(url, modern('tools/call', { name: 'about' }))).status, 200)
    }
    await relayed.ended
    t.match(relayed.last, { id: 1, error: { message: /was not repeated/ } })
    a.probe.release()
    await local.ended
    t.match(local.last.result.content, [{ text: 'released' }])
    await end(redis)
    for (const { url } of [b, a]) t.equal((await about(url, headers)).home, a.name, 'no 404, and the same home')
    t.ok(await until(() => {
      b.server.notify.toolsChanged()
      return stream.messages.length > 0
    }), 'the stream that stayed open works again')
    t.equal(a.probe.waiting, 2)
  })
}

t.test('what was announced while Redis was down reaches the other instances later', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a, b] = await startInstances(t, redis, 2, { timeout: 500 })
  const stream = await open(b.url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }))
  await redis.stop()
  await until(() => lostRedis(a) && lostRedis(b))
  a.server.notify.toolsChanged()
  for (let id = 0; id < 1100; id++) a.server.notify.resourceUpdated(`test://${id}`)
  await redis.start()
  const { payloads } = await subscribe(t, redis, 'mcp:/mcp:db0:peers')
  await until(() => stream.last.method === 'notifications/tools/list_changed' && payloads.length >= 1000)
  a.server.notify.promptsChanged()
  await until(() => payloads.at(-1).letters[0].event.kind === 'prompts_list_changed')
  t.equal(payloads.length, 1001, 'it keeps 1,000')
})

t.test('an instance boots, and closes, while Redis is down', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  await redis.stop()
  const [a, b] = await startInstances(t, redis, 2, { isAway: true })
  t.equal((await send(a.url, modern('tools/list'))).status, 200)
  t.equal((await send(a.url, { body: initialize() })).status, 503)
  await b.app.close()
  await redis.start()
  t.ok(await until(async () => (await send(a.url, { body: initialize() })).status === 200))
  t.notOk(a.app.lines.some(({ msg }) => /command failed/.test(msg)), 'a refused initialize leaves no removal to retry')
})

t.test('a home that was cut off does not bring back what moved or ended meanwhile', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [[a], [b]] = [await startInstances(t, proxy, 1), await startInstances(t, redis, 1)]
  const [moved, ended, kept] = [await shakeHands(a.url), await shakeHands(a.url), await shakeHands(a.url)]
  const streams = [await open(a.url, { method: 'GET', headers: moved }), await open(a.url, { method: 'GET', headers: ended })]
  proxy.cut()
  await until(() => lostRedis(a))
  t.equal((await about(b.url, moved)).home, b.name)
  t.equal((await send(b.url, { method: 'DELETE', headers: ended })).status, 200)
  proxy.isCut = false
  t.strictSame([(await about(a.url, moved)).home, (await about(a.url, kept)).home], [b.name, a.name])
  t.ok(await streams[1].ended)
  t.equal((await ping(a.url, ended)).status, 404)
  t.ok(await until(() => {
    b.server.notify.toolsChanged()
    return streams[0].messages.length > 0
  }))
})

t.test('a relayed stream is let go when the instance with the client is gone', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [[a], [b]] = [await startInstances(t, redis, 1, { sessions: { idleTimeout: 600 } }), await startInstances(t, proxy, 1)]
  const headers = await shakeHands(a.url)
  await open(b.url, { method: 'GET', headers })
  proxy.cut()
  t.ok(await until(async () => await redis.client.exists(keyOf(headers)) === 0))
})

t.test('a copy that another instance has taken over cannot change the record', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const extend = ({ server }) => server.setRequestHandler('resources/subscribe', async (_request, { sessionId }) => {
    await redis.client.hset(keyOf({ 'mcp-session-id': sessionId }), 'home', 'another')
    return {}
  })
  const [{ url }] = await startInstances(t, redis, 1, { extend })
  const headers = await shakeHands(url)
  t.equal((await send(url, { headers, body: rpc('resources/subscribe', { uri: 'test://a' }) })).last.error.code, -32603)
  t.strictSame(JSON.parse(await redis.client.hget(keyOf(headers), 'state')).subscriptions, [])
})

t.test('an instance whose lease ran out takes a new one, and keeps its sessions', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [a] = await startInstances(t, redis, 1)
  const headers = await shakeHands(a.url)
  await redis.client.del(await redis.client.keys('*:lease:*'))
  await until(() => lostRedis(a))
  t.strictSame([(await about(a.url, headers)).home, a.probe.built], [a.name, 1])
})

t.test('a session that ends during an outage stays ended', redisNeeded, async (t) => {
  let built
  const proxy = await startProxy(t, (await startRedis(t)).port)
  const [a] = await startInstances(t, proxy, 1, { extend: (server) => { built = server } })
  const headers = await shakeHands(a.url)
  proxy.cut()
  await until(() => lostRedis(a))
  await built.close()
  proxy.isCut = false
  await t.rejects(about(a.url, headers), /404/)
})

t.test('records are not renewed while Redis is known to be down', redisNeeded, async (t) => {
  const proxy = await startProxy(t, (await startRedis(t)).port)
  const failuresAtClose = []
  const failures = () => a.app.lines.filter(({ msg }) => /command failed/.test(msg)).length
  // The server that is made at boot, for its name, closes at once.
  const extend = ({ server }, { era }) => {
    if (era === 'legacy') server.onclose = () => failuresAtClose.push(failures())
  }
  const [a] = await startInstances(t, proxy, 1, { extend, sessions: { idleTimeout: 1500 } })
  await open(a.url, { method: 'GET', headers: await shakeHands(a.url) })
  // By the time that this second session idles out, the first was due for renewal twice.
  await shakeHands(a.url)
  proxy.cut()
  await until(() => lostRedis(a))
  const before = failures()
  await until(() => failuresAtClose.length > 0)
  t.equal(failuresAtClose[0], before)
})
