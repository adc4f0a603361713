// stored-records.json holds what releases 0.1 and 0.2 wrote to Redis. The samples never change.
import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import t from 'tap'
import { open, send, until } from '../support/http.js'
import { LATEST_HANDSHAKE, rpc, text, VERSION } from '../support/messages.js'
import { needs } from '../support/process.js'
import {
  about, callTool, keyOf, resume, startInstances, startRedis, subscribe
} from '../support/redis.js'
import { shakeHands } from '../support/servers.js'
import { clusterAt, NAMED, serveTasks } from '../support/tasks.js'

const redisNeeded = needs('redis-server')
const samples = JSON.parse(readFileSync(new URL('stored-records.json', import.meta.url), 'utf8'))
const timeout = 5000
const headers = { [VERSION]: LATEST_HANDSHAKE, 'mcp-session-id': randomUUID() }
const ENDPOINTS = { 0.1: { path: '/mcp' }, 0.2: { path: '/t/:x/mcp', tenant: () => 'acme' } }

for (const [release, record] of Object.entries(samples.sessions)) {
  t.test(`a session record of ${release} opens whole`, redisNeeded, async (t) => {
    const redis = await startRedis(t)
    const { path, tenant } = ENDPOINTS[release]
    const [instance] = await startInstances(t, redis, 1, { timeout, path, tenant })
    const url = new URL(path.replace(':x', 'a'), instance.url).href
    const key = `mcp:${path}:session:${headers['mcp-session-id']}`
    await redis.client.hset(key, record)

    const stranger = await send(url, { headers: { ...headers, 'x-user': 'x' }, body: rpc('ping') })
    t.equal(stranger.status, 404)
    t.match(await about(url, headers), { home: instance.name, capabilities: { elicitation: {} } })
    const { messages } = await send(url, { headers, body: callTool('log') })
    t.strictSame(messages.map(({ params }) => params?.level), ['error', undefined])
    const { home, ...kept } = record
    t.has(await redis.client.hgetall(key), kept)

    const stream = await open(url, { method: 'GET', headers })
    instance.server.notify.resourceUpdated('test://a', tenant && { tenant: tenant() })
    instance.server.notify.toolsChanged()
    await until(() => stream.last?.method === 'notifications/tools/list_changed')
    t.strictSame(stream.messages.slice(0, -1).map(({ params }) => params.uri), JSON.parse(record.state).subscriptions)

    const resumed = await resume(url, headers, samples.eventId)
    await resumed.ended
    t.strictSame(resumed.messages.map(({ id, error }) => [id, error.code]), [[43, -32603]])
  })
}

t.test('task records of 0.2 open, and its running task stays alive', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const { completed, working } = samples.tasks
  const [done, running] = [completed, working].map(({ task }) => JSON.parse(task).taskId)
  const store = (id, record) => redis.client.multi().hset(`mcp:/mcp:task:${id}`, record).expire(`mcp:/mcp:task:${id}`, 3600).exec()
  await store(done, completed)
  await store(running, working)
  await redis.client.set(`mcp:/mcp:lease:${working.runner}`, '0/2')
  const { get, reaches } = await serveTasks(t, 'typed', { ...NAMED, cluster: clusterAt(redis, 300) })

  // A task whose runner has no lease shows when the instance has begun to judge runners.
  const orphan = randomUUID()
  const task = working.task.replace(running, orphan)
  await store(orphan, { ...working, task, runner: 'gone' })
  await reaches(orphan, 'failed')
  t.has(await reaches(done, 'completed'), { result: text('done') })
  t.equal((await get(running)).status, 'working')
})

t.test('a session that 0.2 holds gets 503, and moves once that has gone', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [{ url, name }] = await startInstances(t, redis, 1, { timeout })
  const record = samples.sessions['0.1']
  await redis.client.hset(keyOf(headers), record)
  await redis.client.set(`mcp:/mcp:lease:${record.home}`, '0/2')
  const inbox = await subscribe(t, redis, `mcp:/mcp:db0:inbox:${record.home}`)

  t.equal((await send(url, { headers, body: rpc('ping') })).status, 503)
  t.equal((await send(url, { method: 'DELETE', headers })).status, 503)
  t.strictSame([await redis.client.hgetall(keyOf(headers)), inbox.payloads], [record, []])
  await redis.client.del(`mcp:/mcp:lease:${record.home}`)
  t.equal((await about(url, headers)).home, name)
})

t.test('0.2 can neither relay to this release nor take it for gone', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const [{ url, app }] = await startInstances(t, redis, 1, { timeout })
  const { home, v } = await redis.client.hgetall(keyOf(await shakeHands(url)))
  const lease = `mcp:/mcp:lease:${home}`
  // These are the commands with which 0.2 judges a home. It answers a failure with 503.
  const epochOfHome = async () => {
    const [, subscribers] = await redis.client.pubsub('NUMSUB', `mcp:/mcp:db0:inbox:${home}`)
    return subscribers > 0 && redis.client.get(lease)
  }
  await t.rejects(epochOfHome(), /WRONGTYPE/)
  t.equal(await redis.client.exists(lease), 1, 'by which it judges the runner of a task')
  await app.close()
  t.strictSame([await epochOfHome(), v], [false, '1'])
})
