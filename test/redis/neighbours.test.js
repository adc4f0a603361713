// Apps that use one Redis with the same prefix and path. Their servers' names keep them apart.
import { McpServer } from '@modelcontextprotocol/server'
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import { Redis } from 'ioredis'
import t from 'tap'
import { redisTasks } from 'fastify-mcp-era/redis'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { open, send, until } from '../support/http.js'
import { modern, rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { serveLegs, shakeHands } from '../support/servers.js'
import { clusterAt, serveTasks, taskClient } from '../support/tasks.js'

const redisNeeded = needs('redis-server')
const sessions = { owner: () => 'ann' }
const capabilities = { tools: { listChanged: true }, resources: { listChanged: true } }

function countingServer (info) {
  const mcp = new McpServer(info, { capabilities })
  let count = 0
  mcp.registerTool('count', {}, () => text(`${info.name} ${++count}`))
  return mcp
}

const KINDS = {
  typed: (info, options) => typedServer(info, options)
    .tool('count', {}, () => text(info.name))
    .resource('note://a', { name: 'a' }, () => 'a'),
  sdk: (info, options) => sdkServer(() => countingServer(info), options),
  'sdk that needs a request': (info, options) =>
    sdkServer(({ request }) => request.headers && countingServer(info), options)
}

/** Starts `shop` in two versions, and `blog`. */
async function startApps (t, kind, options) {
  const redis = await startRedis(t)
  const apps = []
  for (const [name, version] of [['shop', '1'], ['shop', '2'], ['blog', '1']]) {
    const server = KINDS[kind]({ name, version }, { sessions, cluster: clusterAt(redis, 5000), ...options })
    apps.push({ server, ...await serveLegs(t, server) })
  }
  return apps
}

const ping = async ({ url }, headers) => (await send(url, { headers, body: rpc('ping') })).status

for (const kind of Object.keys(KINDS)) {
  t.test(`${kind}: a session is for every version of its app, and no other`, redisNeeded, async (t) => {
    const [shop, newShop, blog] = await startApps(t, kind)
    const headers = await shakeHands(shop.url)
    t.strictSame([await ping(blog, headers), await ping(newShop, headers)], [404, 200])
    await shop.app.close()
    t.strictSame([await ping(blog, headers), await ping(newShop, headers)], [404, 200], 'with no home')
  })
}

for (const kind of ['typed', 'sdk']) {
  t.test(`${kind}: notifications and endSessions stay within an app`, redisNeeded, async (t) => {
    const [shop, newShop, blog] = await startApps(t, kind)
    const [atShop, atBlog] = [await shakeHands(shop.url), await shakeHands(blog.url)]
    const stream = await open(shop.url, { method: 'GET', headers: atShop })
    blog.server.notify.resourcesChanged()
    await blog.server.endSessions('ann')
    newShop.server.notify.toolsChanged()
    await until(() => stream.last)
    t.strictSame(stream.messages.map(({ method }) => method), ['notifications/tools/list_changed'])
    t.strictSame([await ping(newShop, atShop), await ping(blog, atBlog)], [200, 404])
    await newShop.server.endSessions('ann')
    await stream.ended
    t.equal(await ping(shop, atShop), 404)
  })
}

for (const kind of ['sdk', 'sdk that needs a request']) {
  t.test(`${kind}: an owner has a server in each app`, redisNeeded, async (t) => {
    const [shop, newShop, blog] = await startApps(t, kind, { shared: 'owner' })
    const count = async ({ url }) =>
      (await send(url, modern('tools/call', { name: 'count' }))).last.result.content[0].text
    const counts = []
    for (const app of [shop, blog, newShop, blog]) counts.push(await count(app))
    await shop.app.close()
    for (const app of [blog, newShop]) counts.push(await count(app))
    t.strictSame(counts, ['shop 1', 'blog 1', 'shop 2', 'blog 2', 'blog 3', 'shop 1'])
  })
}

t.test('a factory that names each caller\'s server differently is one app', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const factory = ({ request }) => countingServer({ name: request.headers['x-shop'], version: '1' })
  const start = async () => {
    const server = sdkServer(factory, { cluster: clusterAt(redis, 5000) })
    return { server, ...await serveLegs(t, server) }
  }
  const [a, b] = [await start(), await start()]
  const red = await shakeHands(a.url, { headers: { 'x-shop': 'red' } })
  const blue = await shakeHands(b.url, { headers: { 'x-shop': 'blue' } })
  const stream = await open(b.url, { method: 'GET', headers: blue })
  a.server.notify.toolsChanged()
  await until(() => stream.last)
  t.strictSame([await ping(b, red), await ping(a, blue)], [200, 200])
})

t.test('a task and its caps belong to one app, and a worker needs no name', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const options = () => ({ sessions, tasks: { max: 1 }, cluster: clusterAt(redis, 5000) })
  const [typed, sdk] = [await serveTasks(t, 'typed', options()), await serveTasks(t, 'sdk', options())]
  const blog = typedServer({ name: 'blog', version: '1' }, options())
    .tool('work', { task: 'required' }, () => text('blog'))
  const atBlog = taskClient((await serveLegs(t, blog)).url)
  const { id } = await typed.begin()

  for (const answer of [await atBlog.request('tasks/get', { taskId: id }), await atBlog.cancel(id)]) {
    t.equal(answer.last.error.code, -32602)
  }
  t.type((await atBlog.call()).last.result.taskId, 'string')
  const worker = redisTasks(new Redis({ host: '127.0.0.1', port: redis.port, lazyConnect: true }), { timeout: 5000 })
  await (await worker.handle(id)).complete(text('done'))
  await worker.close()
  t.has(await sdk.get(id), { result: text('done') })
})

t.test('a factory that needs a request keeps its tasks apart too', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const start = async (name) => {
    const server = sdkServer(({ request }) => {
      const tasks = new TasksExtension(server.tasks)
      const mcp = new McpServer({ name, version: request.method }, { extensions: [tasks] })
      mcp.registerTool('work', {}, (context) => tasks.create(context))
      return mcp
    }, { sessions, cluster: clusterAt(redis, 5000), shutdownGrace: 20 })
    return taskClient((await serveLegs(t, server)).url)
  }
  const [shop, otherShop, blog] = [await start('shop'), await start('shop'), await start('blog')]
  const { taskId } = (await shop.call()).last.result
  t.equal((await blog.request('tasks/get', { taskId })).last.error.code, -32602)
  t.equal((await otherShop.get(taskId)).status, 'working')
})

t.test('a factory that waits for the app to be ready does not stop the boot', redisNeeded, async (t) => {
  let becomeReady
  const ready = new Promise((resolve) => { becomeReady = resolve })
  const factory = () => ready.then(() => countingServer({ name: 'shop', version: '1' }))
  const shop = await serveLegs(t, sdkServer(factory, { cluster: clusterAt(await startRedis(t), 5000) }))
  becomeReady()
  t.equal(await ping(shop, await shakeHands(shop.url)), 200)
})
