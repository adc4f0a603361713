// Large task records share their connection to Redis with every session.
import { once } from 'node:events'
import net from 'node:net'
import t from 'tap'
import { inject } from '../support/endpoint.js'
import { send, sleep, start, until } from '../support/http.js'
import { modern, rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { callsOf, startProxy, startRedis, warnings } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'
import { CAPABLE, clusterAt, serveTasks } from '../support/tasks.js'

const redisNeeded = needs('redis-server')

t.setTimeout(120_000)

async function finishTask (instance, size) {
  const { id, run } = await instance.begin()
  run.complete(text('x'.repeat(size)))
  await instance.reaches(id, 'completed')
  return id
}

/** Keeps only the status, and whether the whole result came. */
async function poll ({ url }, taskId) {
  const request = modern('tasks/get', { taskId }, { headers: { 'mcp-name': taskId }, capabilities: CAPABLE })
  const response = await start(url, request).response
  let bytes = 0
  for await (const chunk of response) bytes += chunk.length
  return `${response.statusCode} ${bytes > 1e6}`
}

t.test('300 polls of 1 MB hold up no session', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const instance = await serveTasks(t, 'typed', { sessions: {}, cluster: clusterAt(redis, 1000) })
  const id = await finishTask(instance, 1e6)
  const headers = await shakeHands(instance.url)
  const polls = []
  for (let count = 0; count < 300; count++) poll(instance, id).then((answer) => polls.push(answer))
  const pings = []
  while (polls.length < 300) pings.push((await send(instance.url, { headers, body: rpc('ping') })).status)
  t.strictSame([new Set(polls), new Set(pings)], [new Set(['200 true']), new Set([200])])
  t.strictSame(warnings(instance), [])
})

t.test('a reply that takes longer than the timeout to arrive is no outage', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const narrow = net.createServer(async (near) => {
    const far = net.connect(redis.port, '127.0.0.1')
    near.on('error', () => {}).on('close', () => far.destroy()).pipe(far)
    try {
      for await (const chunk of far) {
        for (let at = 0; at < chunk.length; at += 10_000) {
          near.write(chunk.subarray(at, at + 10_000))
          if (chunk.length > 10_000) await sleep(20)
        }
      }
    } catch {}
  }).listen(0, '127.0.0.1')
  await once(narrow, 'listening')
  t.teardown(() => { narrow.close() })
  const id = await finishTask(await serveTasks(t, 'typed', { cluster: clusterAt(redis, 1000) }), 1e6)
  const reader = await serveTasks(t, 'typed', { cluster: clusterAt(narrow.address(), 1000) })
  await until(() => reader.server.stats().ready)
  t.strictSame([await poll(reader, id), warnings(reader)], ['200 true', []])
})

t.test('past 1,000 large reads that wait, a poll is refused', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const instance = await serveTasks(t, 'typed', { cluster: clusterAt(proxy, 60_000) })
  const id = await finishTask(instance, 70_000)
  const request = modern('tasks/get', { taskId: id }, { headers: { 'mcp-name': id }, capabilities: CAPABLE })
  const before = await callsOf(redis, 'evalsha')
  const { release } = proxy.hold()
  const polls = Array.from({ length: 1100 }, async () => (await inject(instance.app, request)).statusCode)
  await until(async () => await callsOf(redis, 'evalsha') >= before + 1100)
  release()
  t.strictSame([new Set(await Promise.all(polls)), warnings(instance)], [new Set([200, 503]), []])
})
