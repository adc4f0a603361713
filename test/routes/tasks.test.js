import t from 'tap'
import { listen, until } from '../support/http.js'
import { object, routesApp, STRING, tool } from '../support/routes.js'
import { accept, taskClient } from '../support/tasks.js'

t.test('a route runs as a task, and outlasts the request that made it', async (t) => {
  let finish
  const mayFinish = new Promise((resolve) => { finish = resolve })
  const { app } = await routesApp(t, (app) => app.post('/slow', tool('slow', {}, { task: true }), async (request) => {
    await request.mcpCall.progress(1, 2)
    await mayFinish
    return { ip: request.ip }
  }))
  const client = taskClient(`${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
  const { taskId } = (await client.call('slow', {})).last.result
  await client.reaches(taskId, ({ statusMessage }) => statusMessage === '1 of 2')
  finish()
  t.strictSame((await client.reaches(taskId, 'completed')).result.structuredContent, { ip: '127.0.0.1' })
})

t.test('a task knows its caller after the connection has closed', async (t) => {
  const where = ({ ip, host, protocol, query }) => ({ ip, host, protocol, ...query })
  const proxied = { 'x-forwarded-for': '192.0.2.1', 'x-forwarded-host': 'api.example', 'x-forwarded-proto': 'https' }
  const { app } = await routesApp(t, (app) => app.get('/a', tool('a', { querystring: object({ q: STRING }) }, { task: true, prepare: () => ({ q: 'prepared' }) }), where), { fastify: { trustProxy: '127.0.0.1' } })
  const client = taskClient(await listen(t, app), { headers: { connection: 'close', ...proxied } })
  const { taskId } = (await client.call('a', {})).last.result
  t.strictSame((await client.reaches(taskId, 'completed')).result.structuredContent, { ip: '192.0.2.1', host: 'api.example', protocol: 'https', q: 'prepared' })
})

t.test('cancelling a task looks to its route like a client that has left', async (t) => {
  const events = []
  const onRequestAbort = async (_request) => { events.push('onRequestAbort') }
  const { app } = await routesApp(t, (app) => app.get('/a', { ...tool('a', {}, { task: true }), onRequestAbort }, (_request, reply) => {
    events.push('began')
    reply.raw.on('close', () => events.push('close'))
  }))
  const client = taskClient(await listen(t, app))
  const { taskId } = (await client.call('a', {})).last.result
  await until(() => events.length === 1)
  await client.cancel(taskId)
  await until(() => events.length === 3)
  t.strictSame(events.sort(), ['began', 'close', 'onRequestAbort'])
})

t.test('a task asks to confirm after the route\'s guards', async (t) => {
  const onRequest = async ({ headers }, reply) => headers.authorization ? undefined : reply.code(401).send()
  const { app } = await routesApp(t, (app) => app.delete('/a', { ...tool('a', {}, { task: true, confirm: 'Sure?' }), onRequest }, () => 'gone'))
  const url = await listen(t, app)
  const stranger = taskClient(url)
  const refused = await stranger.reaches((await stranger.call('a', {})).last.result.taskId, 'completed')
  t.equal(refused.result.content[0].text, '401 Unauthorized')

  const client = taskClient(url, { headers: { authorization: 'key' } })
  const { taskId } = (await client.call('a', {})).last.result
  const { inputRequests } = await client.reaches(taskId, 'input_required')
  await client.update(taskId, { [Object.keys(inputRequests)[0]]: accept({}) })
  t.equal((await client.reaches(taskId, 'completed')).result.content[0].text, 'gone')
})
