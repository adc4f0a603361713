import { once } from 'node:events'
import { Redis } from 'ioredis'
import t from 'tap'
import { redisCluster } from 'fastify-mcp-era/redis'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { accept, CAN_ASK, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { modern, notification, rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { callTool, eventIds, resume, startInstances, startProxy, startRedis } from '../support/redis.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')
const secret = new Error('secret')

async function startInstance (t, { port }, name, options) {
  const cluster = redisCluster(new Redis({ host: '127.0.0.1', port, lazyConnect: true }))
  const probe = { waiting: 0, aborted: 0, events: new EventTarget() }
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {}, cluster, ...options })
    .tool('about', {}, async (_args, { request, revision, clientCapabilities, sendLog }) => {
      for (const level of ['info', 'error']) await sendLog(level, level)
      return JSON.stringify([name, request.headers['x-mark'], revision, Object.keys(clientCapabilities)])
    })
    .tool('ask', { confirm: 'Sure?' }, async (_args, { elicit }) => (await elicit('Name?', { type: 'object', properties: { name: { type: 'string' } } })).content.name)
    .tool('fail', {}, () => { throw secret })
    .tool('refuse', {}, () => { throw new JsonRpcError(4001, 'Not yours', { why: 1 }) })
    .tool('guarded', { scopes: ['write'] }, () => 'ran')
    .tool('flood', {}, (_args, { progress }) => {
      for (let step = 0; step < 200; step++) progress(step, 200, 'x'.repeat(100_000))
      return 'flooded'
    })
    .tool('wait', {}, async (_args, { signal, progress }) => {
      await progress(1)
      probe.waiting++
      await once(probe.events, 'release', { signal }).catch(() => probe.aborted++)
      return 'released'
    })
    .resource('note://{id}', { name: 'note', visible: ({ request }) => !request.headers['x-guest'] }, ({ id }) => id)
  return { server, probe, release: () => probe.events.dispatchEvent(new Event('release')), ...await serveLegs(t, server) }
}

async function startPair (t) {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [home, receiver] = [await startInstance(t, redis, 'home'), await startInstance(t, proxy, 'receiver')]
  const headers = await shakeHands(home.url, { capabilities: CAN_ASK })
  return { redis, proxy, home, receiver, headers, post: (body, more) => send(receiver.url, { headers: { ...headers, ...more }, body }) }
}

t.test('a call runs on the instance that received it, with what its session knows', redisNeeded, async (t) => {
  const { home, receiver, post } = await startPair(t)
  t.strictSame((await post(rpc('logging/setLevel', { level: 'error' }))).last.result, {})
  const { messages: [log, { result }] } = await post(callTool('about'), { 'x-mark': 'real' })
  t.strictSame([log.params.level, JSON.parse(result.content[0].text)], ['error', ['receiver', 'real', '2025-11-25', Object.keys(CAN_ASK)]])

  const seen = record(receiver.server)
  t.strictSame((await post(callTool('refuse'))).last.error, { code: 4001, message: 'Not yours', data: { why: 1 } })
  t.strictSame((await post(callTool('fail'))).last.result, { ...text('Internal error.'), isError: true })
  await post(rpc('ping'))
  t.strictSame(await seen.ended(3), ['refuse error', 'fail tool-error', 'ping ok'])
  t.equal(seen.after[1].error, secret, 'the hook gets the very error')

  t.equal((await post(callTool('guarded'))).status, 403)

  const flooded = await post(callTool('flood', 1, 'p'))
  t.strictSame(flooded.last.result, text('flooded'))
  t.ok(flooded.messages.length < 200, 'progress that is not awaited has a bound')
  await until(() => [home, receiver].every(({ server }) => server.stats().calls === 0))
})

t.test('official clients are asked behind round robin', redisNeeded, async (t) => {
  const { home, receiver } = await startPair(t)
  for (const setup of CLIENTS) {
    let turn = 0
    const roundRobin = (_url, init) => fetch([home, receiver][turn++ % 2].url, init)
    const client = await connectAnswering(t, setup, home.url, () => accept({ name: setup.name }), { fetch: roundRobin })
    for (let round = 0; round < 2; round++) t.equal(await callText(client, 'ask'), setup.name)
    await client.close()
  }
})

t.test('a relayed call is cancelled and resumed from any instance', redisNeeded, async (t) => {
  const { home, receiver, headers } = await startPair(t)
  const cancelled = await open(receiver.url, { headers, body: callTool('wait', 1) })
  await until(() => receiver.probe.waiting === 1)
  await send(home.url, { headers, body: notification('notifications/cancelled', { requestId: 1 }) })
  await cancelled.ended
  await until(() => receiver.probe.aborted === 1)

  const dropped = await open(receiver.url, { headers, body: callTool('wait', 2, 'p') })
  await until(() => dropped.last && receiver.probe.waiting === 2)
  dropped.drop()
  const resumed = await resume(home.url, headers, eventIds(dropped).at(-1))
  receiver.release()
  await resumed.ended
  t.strictSame(resumed.messages, [{ jsonrpc: '2.0', id: 2, result: text('released') }])
})

t.test('a call whose instance is cut off fails, and its session goes on', redisNeeded, async (t) => {
  const { proxy, home, receiver, headers } = await startPair(t)
  const lost = await open(receiver.url, { headers, body: callTool('wait', 1, 'p') })
  await until(() => lost.last)
  const resumed = await resume(home.url, headers, eventIds(lost).at(-1))
  proxy.cut()
  await resumed.ended
  t.match(resumed.last.error.message, 'The instance that ran this call stopped')
  await until(() => receiver.probe.aborted === 1)
  t.strictSame((await send(home.url, { headers, body: rpc('ping') })).last.result, {})
})

t.test('subscriptions are checked at the receiver, and outlive the home', redisNeeded, async (t) => {
  const { redis, home, receiver, headers, post } = await startPair(t)
  t.equal((await post(rpc('resources/subscribe', { uri: 'note://1' }), { 'x-guest': 'yes' })).last.error.code, -32002)
  await post(rpc('resources/subscribe', { uri: 'note://2' }))
  await home.app.close()
  const stream = await open(receiver.url, { method: 'GET', headers })
  const sessionless = await startInstance(t, redis, 'third', { sessions: false })
  const listening = await open(receiver.url, modern('subscriptions/listen', { notifications: { resourceSubscriptions: ['note://2'] } }))
  await until(() => listening.last)
  for (const id of [1, 2]) sessionless.server.notify.resourceUpdated(`note://${id}`)
  await until(() => stream.last && listening.messages.length === 2)
  t.strictSame(stream.messages.map(({ params }) => params.uri), ['note://2'])
})

t.test('an instance with an SDK server cannot run a typed call', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const home = await startInstance(t, redis, 'home', { sessions: { owner: () => 'someone' } })
  const [other] = await startInstances(t, redis, 1)
  const { last } = await send(other.url, { headers: await shakeHands(home.url), body: callTool('about') })
  t.equal(last.error.code, -32603)
  t.match(home.app.lines.find(({ level }) => level === 50).err.message, 'another kind of server')
})

for (const [closing, tool, outcome] of [['receiver', 'wait', 'ok'], ['receiver', 'ask', 'error'], ['home', 'ask', 'error'], ['home', 'wait', 'error']]) {
  t.test(`the ${closing} closes during a resumed "${tool}", and hooks see what the client gets`, redisNeeded, async (t) => {
    const redis = await startRedis(t)
    const options = { shutdownGrace: outcome === 'ok' ? 5000 : 50 }
    const [home, receiver] = [await startInstance(t, redis, 'home', options), await startInstance(t, redis, 'receiver', options)]
    const [leaving, staying] = closing === 'home' ? [home, receiver] : [receiver, home]
    const headers = await shakeHands(home.url, { capabilities: CAN_ASK })
    const seen = record(receiver.server)
    const dropped = await open(receiver.url, { headers, body: callTool(tool, 1, 'p') })
    await until(() => dropped.last && (tool === 'ask' || receiver.probe.waiting === 1))
    dropped.drop()
    const resumed = await resume(staying.url, headers, eventIds(dropped).at(-1))
    const closed = leaving.app.close()
    await until(() => !leaving.server.stats().ready)
    if (outcome === 'ok') receiver.release()
    await Promise.all([closed, resumed.ended])
    t.equal(resumed.last.error ? 'error' : 'ok', outcome)
    t.strictSame(await seen.ended(), [`${tool} ${outcome}`])
  })
}

t.test('a relayed call is refused if its tool needs a scope by the time of the answer', redisNeeded, async (t) => {
  const { receiver, headers, post } = await startPair(t)
  receiver.server.tool('roots', {}, () => ({ resultType: 'input_required', inputRequests: { roots: { method: 'roots/list' } } }))
  const asked = await open(receiver.url, { headers, body: callTool('roots') })
  const { id } = await until(() => asked.last)
  receiver.server.removeTool('roots')
  receiver.server.tool('roots', { scopes: ['write'] }, () => 'ran')
  await post({ jsonrpc: '2.0', id, result: { roots: [] } })
  await asked.ended
  t.match(asked.last.error.message, 'needs the scopes: write')
})

t.test('hooks of an SDK server hear of a relayed call, which runs at its home', redisNeeded, async (t) => {
  const [home, receiver] = await startInstances(t, await startRedis(t), 2)
  const seen = record(receiver.server)
  await send(receiver.url, { headers: await shakeHands(home.url), body: rpc('ping') })
  t.strictSame(await seen.ended(), ['ping ok'])
})
