import t from 'tap'
import { z } from 'zod'
import { record } from '../support/hooks.js'
import { start, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { routesApp } from '../support/routes.js'

t.test('a route sees nothing of a call that was cancelled while its input was checked', async (t) => {
  let pass
  let requests = 0
  const input = z.object({}).refine(() => pass ? true : new Promise((resolve) => { pass = resolve }))
  const { app, server, call } = await routesApp(t, (app) => {
    app.post('/a', { config: { mcp: { name: 'a', input } }, onRequest: async () => { requests++ } }, () => 'done')
  })
  const seen = record(server)
  const { drop } = start(`${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`, modern('tools/call', { name: 'a' }))
  await until(() => pass)
  drop()
  t.strictSame(await seen.ended(), ['a cancelled'])
  pass(true)
  await call('a', {})
  t.equal(requests, 1)
})
