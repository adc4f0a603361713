import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { loggingApp } from '../support/endpoint.js'
import { listen, send, until } from '../support/http.js'
import { rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'
import { CAPABLE, clusterAt, errorsOf, NAME_QUESTION, NAMED, serveTasks, statesOn, TASK_KINDS, taskClient, UNKNOWN_ID } from '../support/tasks.js'

const as = ({ url }, headers) => taskClient(url, { headers })

for (const shared of [true, 'owner']) {
  t.test(`shared: ${shared} keeps callers apart, though the SDK takes them for one`, needs('redis-server'), async (t) => {
    const redis = await startRedis(t)
    const options = () => ({ ...NAMED, shared, extension: { principal: () => 'everyone' }, cluster: clusterAt(redis, 1000) })
    const [a, b] = [await serveTasks(t, 'sdk', options()), await serveTasks(t, 'sdk', options())]
    const users = ['ann', 'bob', 'cy'].map((user) => ({ 'x-user': user }))
    const ids = await Promise.all(users.map(async (user) => (await as(a, user).call()).last.result.taskId))
    const seen = await Promise.all(users.map((user) => Promise.all(ids.map(async (id) => await as(b, user).get(id) !== undefined))))
    t.strictSame(seen, [[true, false, false], [false, true, false], [false, false, true]])
    const stream = await b.listen(ids)
    await b.cancel(ids[0])
    await until(() => statesOn(stream).at(-1)?.status === 'cancelled')
    t.strictSame(stream.messages[0].params.notifications, { taskIds: [ids[0]] })
    t.equal((await taskClient(b.url, { capabilities: {} }).call()).status, 400)
  })
}

t.test('the SDK\'s principal binds a task too, and with no owner hides it from listen streams', async (t) => {
  const server = await serveTasks(t, 'sdk', { extension: { principal: ({ http }) => http.req.headers.get('x-user') ?? undefined } })
  const ann = as(server, { 'x-user': 'ann' })
  const { id } = await server.begin(ann)
  t.strictSame([await server.get(id), await as(server, { 'x-user': 'bob' }).get(id), (await server.cancel(id)).last.error.code], [undefined, undefined, -32602])
  t.equal((await ann.get(id)).status, 'working')
  const stream = await server.listen([id])
  await stream.ended
  t.strictSame(statesOn(stream), [])
})

t.test('the time to live is cut to the option, and must be a number', async (t) => {
  const server = await serveTasks(t, 'sdk', { tasks: { ttl: 50_000 } })
  for (const [ttlMs, expected] of [[null, 50_000], [1e12, 50_000], [20_000, 20_000]]) t.equal((await server.begin(undefined, { ttlMs })).task.ttlMs, expected)
  for (const args of [{ ttlMs: -1 }, { pollIntervalMs: 0.5 }]) t.equal((await server.call('work', args)).last.result.isError, true)
  t.match(errorsOf(server).map(({ err }) => err.message), [/^ttlMs must be whole/, /^pollIntervalMs must be whole/])
})

t.test('a handle refuses what it cannot ask, and masks what is no JSON-RPC error', async (t) => {
  const server = await serveTasks(t, 'sdk')
  const { id, run } = await server.begin(taskClient(server.url, { capabilities: { extensions: CAPABLE.extensions } }))
  t.strictSame(await run.requireInput({}), {})
  await t.rejects(run.requireInput({ a: NAME_QUESTION }), /lacks a capability/)
  await t.rejects(run.requireInput({ a: { method: 'ping' } }), /can ask only for/)
  await run.fail(new Error('secret'))
  const other = await server.begin()
  await other.run.complete('text')
  for (const taskId of [id, other.id]) t.strictSame((await server.get(taskId)).error, { code: -32603, message: 'Internal error.' })
  t.match(errorsOf(server).map(({ err }) => err.message), ['secret', /must be an object/])
})

t.test('a handle can be had later, outside any call', async (t) => {
  const { server, ...client } = await serveTasks(t, 'sdk')
  const { id, run } = await client.begin()
  await run.handOff()
  const later = server.tasks.handle(id)
  await t.rejects(later.requireInput({ a: NAME_QUESTION }), /Only a task that is running/)
  await later.complete(text('done'))
  t.equal((await client.get(id)).status, 'completed')
  for (const taskId of [id, UNKNOWN_ID]) {
    const { signal } = server.tasks.handle(taskId)
    t.ok(await until(() => signal.aborted))
  }
  await t.rejects(server.tasks.get(id), /during a modern call/)
})

t.test('each endpoint has its own tasks, and sessions have none', async (t) => {
  const runs = []
  const server = TASK_KINDS.sdk(runs, { shutdownGrace: 20 })
  const url = await listen(t, loggingApp().register(mcpEra, server.legs).register(mcpEra, { ...server.legs, path: '/other' }))
  const other = taskClient(url.replace('/mcp', '/other'))
  const { taskId } = (await other.call()).last.result
  await runs[0].complete(text('done'))
  t.strictSame([(await other.get(taskId)).status, await taskClient(url).get(taskId)], ['completed', undefined])
  t.throws(() => server.tasks.handle(taskId), /is on 2 endpoints/)
  const { last } = await send(url, { headers: await shakeHands(url), body: rpc('tools/call', { name: 'work' }) })
  t.match(last.result, { isError: true, content: [{ text: /not served on 2025-11-25/ }] })
})
