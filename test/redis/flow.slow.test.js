// Large messages, and instances or clients that are slow to take them.
import t from 'tap'
import { unreadBudget } from '../../dist/plugin/limits/memory.js'
import { record } from '../support/hooks.js'
import { open, send, start, until } from '../support/http.js'
import { rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import {
  about, callsOf, callTool, keyOf, startInstances, startProxy, startRedis, subscribe, warnings
} from '../support/redis.js'
import { shakeHands } from '../support/servers.js'
import { createInstance } from './instance.js'

const redisNeeded = needs('redis-server')
const MIB = 2 ** 20
const timeout = 60_000
const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)
const TEXTS = { json: '{"a":"\\"b\\""}'.repeat(650_000), plain: 'x'.repeat(20e6), pairs: 'a😀'.repeat(300_000), ten: 'x'.repeat(10e6) }

/** A home with tools that send much. `tally` counts what they have sent. */
async function startHome (t, options) {
  const redis = await startRedis(t)
  const tally = { results: 0, notifications: 0 }
  const extend = (server) => {
    for (const [name, content] of Object.entries(TEXTS)) {
      server.registerTool(name, {}, () => { tally.results++; return text(content) })
    }
    for (const name of ['awaited', 'unawaited']) {
      server.registerTool(name, {}, async ({ mcpReq }) => {
        for (let count = 0; count < 400; count++, tally.notifications++) {
          const sending = mcpReq.log('error', 'x'.repeat(100_000))
          if (name === 'awaited') await sending
        }
        return text('done')
      })
    }
  }
  const [home] = await startInstances(t, redis, 1, { timeout, extend, ...options })
  return { redis, tally, home, headers: await shakeHands(home.url) }
}

/** A scripted instance that acknowledges nothing. */
async function startSilentPeer (t, { redis, home, headers }) {
  const heard = await subscribe(t, redis, 'mcp:/mcp:db0:inbox:peer')
  await redis.client.hset('mcp:/mcp:lease:peer', 'epoch-3', '0')
  const inbox = `mcp:/mcp:db0:inbox:${await redis.client.hget(keyOf(headers), 'home')}`
  const tell = (...letters) => redis.client.publish(inbox, JSON.stringify({ v: 1, from: 'peer', letters }))
  const request = (relay, body) => {
    const exchange = { method: 'POST', url: home.url, headers, body }
    return { type: 'request', relay, epoch, session: headers['mcp-session-id'], exchange }
  }
  return { tell, request, all: (type) => heard.messages.filter((message) => message.type === type) }
}

async function beats (redis, count) {
  const before = await callsOf(redis, 'subscribe')
  await until(async () => await callsOf(redis, 'subscribe') >= before + count)
}

t.test('a large result or request is the same on every instance', redisNeeded, async (t) => {
  const { redis, home, headers } = await startHome(t)
  const [other] = await startInstances(t, redis, 1, { timeout })
  for (const name of ['json', 'plain', 'pairs']) {
    const { last } = await send(other.url, { headers, body: callTool(name) })
    t.ok(last.result.content[0].text === TEXTS[name], name)
  }
  const padded = rpc('ping', { _meta: { padding: '"'.repeat(400_000) } })
  t.strictSame((await send(other.url, { headers, body: padded })).last.result, {})
  t.strictSame([...warnings(home), ...warnings(other)], [])
})

t.test('an instance that stalls during four large results loses no call, though their home closes', redisNeeded, async (t) => {
  const { redis, tally, home, headers } = await startHome(t)
  await redis.client.config('SET', 'client-output-buffer-limit', 'pubsub 4mb 0 0')
  const proxy = await startProxy(t, redis.port)
  const [slow] = await startInstances(t, proxy, 1, { timeout })
  const bystander = await open(slow.url, { headers, body: callTool('wait') })
  const resume = proxy.stall()
  const calls = [1, 2, 3, 4].map((id) => send(slow.url, { headers, body: callTool('ten', id) }))
  await until(() => tally.results === 4)
  // With no flow control, each of these round trips would give the home time for another PUBLISH.
  for (let count = 0; count < 50; count++) await about(home.url, headers)
  home.probe.release()
  const closed = home.app.close()
  resume()
  const lengths = (await Promise.all(calls)).map(({ last }) => last.result?.content[0].text.length)
  await Promise.all([closed, bystander.ended])
  t.strictSame([lengths, bystander.last.result.content], [Array(4).fill(10e6), text('released').content])
  t.strictSame(warnings(slow), [])
})

t.test('an awaited notification waits for a slow client of another instance', redisNeeded, async (t) => {
  const { redis, tally, headers } = await startHome(t)
  const [other] = await startInstances(t, redis, 1, { timeout })
  const response = await start(other.url, { headers, body: callTool('awaited') }).response
  for (let seen; seen !== tally.notifications;) {
    seen = tally.notifications
    for (let count = 0; count < 10; count++) await about(other.url, headers)
  }
  t.ok(tally.notifications < 400)
  const body = Buffer.concat(await response.toArray()).toString()
  t.strictSame([body.split('notifications/message').length - 1, body.includes('"done"')], [400, true])
})

t.test('a relay that is too far behind fails alone', redisNeeded, async (t) => {
  const { redis, home, headers } = await startHome(t)
  const [other] = await startInstances(t, redis, 1, { timeout })
  const bystander = await open(other.url, { headers, body: callTool('wait') })
  t.match((await send(other.url, { headers, body: callTool('unawaited') })).last.error.message, /too far behind/)
  t.match(warnings(home), [{ msg: /Cut off a relayed/ }])
  home.probe.release()
  await bystander.ended
  t.has(bystander.last.result, text('released'))
})

t.test('what waits for a peer is within the budget for unread responses', redisNeeded, async (t) => {
  const cluster = await startHome(t)
  const { redis, home, headers } = cluster
  const peer = await startSilentPeer(t, cluster)
  await peer.tell(peer.request(1, callTool('ten')))
  await until(() => peer.all('mark').length >= 4)
  const remote = { ...headers, 'mcp-session-id': crypto.randomUUID() }
  await redis.client.hset(keyOf(remote), { ...await redis.client.hgetall(keyOf(headers)), home: 'peer' })
  const seen = record(home.server)
  const call = send(home.url, { headers: remote, body: rpc('ping') })
  const hog = { rank: Infinity, release () {} }
  const answer = await until(() => {
    unreadBudget.set(hog, 1024 * MIB)
    unreadBudget.set(hog, 0)
    return Promise.race([call, undefined])
  })
  t.strictSame([answer.status, await seen.ended(1)], [503, ['ping error']])
  await peer.tell({ type: 'ack', mark: peer.all('mark').at(-1).mark })
  await until(() => peer.all('drop').length === 1)
  t.match(peer.all('part').at(-1).part.refusal.body.error.message, /too far behind/)
  t.strictSame([peer.all('request'), peer.all('piece').length < 12], [[], true])
})

t.test('a peer in a new epoch owes no acknowledgements, and nothing waits for one that is gone', redisNeeded, async (t) => {
  const cluster = await startHome(t, { timeout: 600 })
  const { redis } = cluster
  const peer = await startSilentPeer(t, cluster)
  await peer.tell(peer.request(1, callTool('ten')))
  await until(() => peer.all('mark').length >= 4)
  await redis.client.hset('mcp:/mcp:lease:peer', 'epoch-3', '1')
  await until(() => peer.all('mark').length >= 8)
  await redis.client.del('mcp:/mcp:lease:peer')
  await beats(redis, 4)
  await redis.client.hset('mcp:/mcp:lease:peer', 'epoch-3', '0')
  await peer.tell(peer.request(2, rpc('ping')))
  await until(() => peer.all('part').some(({ relay }) => relay === 2))
  t.ok(peer.all('piece').length < peer.all('piece')[0].count)
})

t.test('a message with a piece missing or long overdue is not delivered', redisNeeded, async (t) => {
  const cluster = await startHome(t, { timeout: 200 })
  const peer = await startSilentPeer(t, cluster)
  const piecesOf = (message) => JSON.stringify({ type: 'mark', mark: message }).match(/.{1,8}/g)
    .map((text, index, { length: count }) => ({ type: 'piece', message, index, count, text }))
  const [gapped, overdue, whole] = [1, 2, 3].map(piecesOf)
  await peer.tell(gapped[1], gapped[0], gapped[2], overdue[0], gapped[1])
  await beats(cluster.redis, 23)
  await peer.tell(...overdue.slice(1), { type: 'of-a-later-release' }, { type: 'ack', mark: 1 }, ...whole)
  await until(() => peer.all('ack').length > 0)
  t.strictSame(peer.all('ack'), [{ type: 'ack', mark: 3 }])
})

t.test('a pause of this process is not taken for a silent Redis', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [a] = await startInstances(t, proxy, 1, { timeout: 1500 })
  const headers = await shakeHands(a.url)
  const { replies, release } = proxy.hold()
  const answer = send(a.url, { headers, body: rpc('ping') })
  await until(() => replies.length > 0)
  await new Promise(setImmediate)
  release()
  pause(1600)
  t.strictSame([(await answer).status, warnings(a)], [200, []])
})

t.test('a pause during the boot is not taken for a Redis that is away', redisNeeded, async (t) => {
  const { app, server } = createInstance((await startRedis(t)).port)
  t.teardown(() => app.close())
  // This hook runs just before the endpoint's, so the pause begins while that one is connecting.
  app.addHook('onReady', async () => { setImmediate(pause, 1100) })
  await app.ready()
  t.strictSame([server.stats().ready, warnings({ app })], [true, []])
})

t.test('streams that fail over together take turns, and a call does not wait for them', redisNeeded, async (t) => {
  const { redis, home, headers } = await startHome(t)
  const record = { ...await redis.client.hgetall(keyOf(headers)), home: 'gone' }
  const sessions = Array.from({ length: 60 }, () => ({ ...headers, 'mcp-session-id': crypto.randomUUID() }))
  await Promise.all(sessions.map((session) => redis.client.hset(keyOf(session), record)))
  const proxy = await startProxy(t, redis.port)
  const [survivor] = await startInstances(t, proxy, 1, { timeout })
  const own = await shakeHands(survivor.url)
  const arrived = (count) => until(() => survivor.app.lines.filter(({ msg }) => msg === 'incoming request').length === 2 + count)
  const before = await callsOf(redis, 'hmget')
  const { release } = proxy.hold()
  const streams = sessions.map((session) => open(survivor.url, { method: 'GET', headers: session }))
  await arrived(60)
  const call = about(survivor.url, own)
  await arrived(61)
  await until(async () => await callsOf(redis, 'hmget') >= before + 9)
  t.equal(await callsOf(redis, 'hmget'), before + 9, 'eight streams and the call')
  release()
  t.equal((await call).home, survivor.name)
  t.strictSame((await Promise.all(streams)).map(({ status }) => status), Array(60).fill(200))
  t.equal(home.probe.built, 1)
})
