import { Redis } from 'ioredis'
import t from 'tap'
import { redisCluster } from 'fastify-mcp-era/redis'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { serveLegs } from '../support/servers.js'

const redisNeeded = needs('redis-server')

async function startInstance (t, { port }, shared) {
  const probe = {}
  const cluster = redisCluster(new Redis({ host: '127.0.0.1', port, lazyConnect: true }))
  const server = sdkServer(oldFactory(probe), { shared, cluster, sessions: { owner: ({ headers }) => headers['x-user'] } })
  const { url, app } = await serveLegs(t, server)
  const request = (method, params, user = 'one') => modern(method, params, { capabilities: CAN_ASK, headers: { 'x-user': user } })
  const call = async (name, params, user) => (await send(url, request('tools/call', { name, ...params }, user))).last
  return { url, app, server, probe, request, call, count: async (user) => (await call('count', {}, user)).result.content[0].text }
}

for (const shared of [false, true, 'owner']) {
  t.test(`shared: ${shared}: a retry finds its call from any instance`, redisNeeded, async (t) => {
    const redis = await startRedis(t)
    const [a, b] = [await startInstance(t, redis, shared), await startInstance(t, redis, shared)]
    const seen = record(b.server)
    const first = answering(await a.call('ask'), accept({ name: 'x' }))
    t.equal((await b.call('ask', first, 'other')).error.code, -32602)
    const second = answering(await b.call('ask', first), accept({ name: 'y' }))
    t.equal((await b.call('ask', second)).result.content[0].text, 'x,y')
    t.strictSame([a.probe.runs, b.probe.runs], [1, 0])
    t.strictSame(await seen.ended(3), ['ask error', 'ask input-required', 'ask ok'])

    const lost = answering(await b.call('ask'), accept({ name: 'z' }))
    const [home, other] = shared === 'owner' ? [a, b] : [b, a]
    await home.app.close()
    t.match((await other.call('ask', lost)).error, { code: -32602, message: 'lost with its instance' })
    await other.app.close()
    t.strictSame(await redis.client.keys('*'), [])
  })
}

t.test('an owner has one server in the whole cluster', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const both = [await startInstance(t, redis, 'owner'), await startInstance(t, redis, 'owner')]
  const counts = await Promise.all(Array.from({ length: 8 }, (_, index) => both[index % 2].count('one')))
  t.strictSame(counts.sort(), ['1', '2', '3', '4', '5', '6', '7', '8'])
  const [home, other] = both[0].probe.servers.length === 1 ? both : both.toReversed()
  t.equal(await other.count('two'), '1')

  const listen = (user) => open(other.url, other.request('subscriptions/listen', { notifications: { toolsListChanged: true } }, user))
  const [own, foreign] = [await listen('one'), await listen('two')]
  home.probe.servers[0].sendToolListChanged()
  await until(() => own.messages.length === 2)
  await other.server.endSessions('one')
  await until(() => home.probe.closed === 1)
  t.equal(foreign.messages.length, 1)
  t.equal(await home.count('one'), '1')
  await home.app.close()
  t.equal(await other.count('one'), '1', 'a new server takes the place of one whose home has closed')
})
