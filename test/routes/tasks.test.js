import t from 'tap'
import { routesApp, tool } from '../support/routes.js'
import { taskClient } from '../support/tasks.js'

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
