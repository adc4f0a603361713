import t from 'tap'
import { refused } from '../support/endpoint.js'
import { start, until } from '../support/http.js'
import { modern, text } from '../support/messages.js'
import { launch } from '../support/process.js'
import { CAPABLE, serveTasks, taskClient } from '../support/tasks.js'

const MIB = 2 ** 20

const SERVER = `
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'
import { listen } from './examples/listen.js'
const server = typedServer({ name: 'a', version: '1' })
  .tool('large', { task: true }, ({ size }) => 'x'.repeat(size))
  .tool('heavy', { task: true }, (args, { signal }) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(args.pad))))
await listen(Fastify().register(mcpEra, server.legs), () => process.exit())`

t.test('in a small heap, results and running tasks are refused before it is full', async (t) => {
  const ready = /Serving MCP at (\S+)\n/
  const server = await launch(t, process.execPath, ['--max-old-space-size=128', '--input-type=module', '-e', SERVER], ready, { PORT: '0' })
  const client = taskClient(ready.exec(server.output)[1])
  const large = async (size) => client.reaches((await client.call('large', { size })).last.result.taskId, ({ status }) => status !== 'working')
  const { error } = await until(async () => {
    const task = await large(MIB - 100)
    return task.status === 'failed' && task
  })
  t.match(error.message, /does not fit into the server's memory/)
  t.equal((await large(10)).status, 'completed')
  const refusal = await until(async () => {
    const answer = await client.call('heavy', { pad: 'x'.repeat(MIB) })
    return answer.status !== 200 && answer
  })
  refused(t, refusal, 503, -32603, /no room for another task/)
  t.equal(await server.stop('SIGTERM'), 0)
})

t.test('a listen stream that is not read holds the results back, and gets them all later', async (t) => {
  const server = await serveTasks(t, 'typed')
  const tasks = []
  for (let count = 0; count < 40; count++) tasks.push(await server.begin())
  const taskIds = tasks.map(({ id }) => id)
  const incoming = await start(server.url, modern('subscriptions/listen', { notifications: { taskIds } }, { capabilities: CAPABLE })).response
  for (const { run } of tasks) run.complete(text('x'.repeat(MIB - 100)))
  await server.reaches(taskIds.at(-1), 'completed')
  let bytes = 0
  incoming.on('data', (chunk) => { bytes += chunk.length })
  t.ok(await until(() => bytes > 40 * MIB))
  incoming.destroy()
})
