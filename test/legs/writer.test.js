import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { inject, loggingApp } from '../support/endpoint.js'
import { send } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

t.test('responses that were held for JSON go into a stream that opens later', async (t) => {
  const probe = newProbe()
  const { url } = await serveLegs(t, KINDS.typed(probe))
  probe.release()
  const { messages } = await send(url, { body: [rpc('ping', {}, 1), rpc('tools/call', { name: 'wait', _meta: { progressToken: 'p' } }, 2)] })
  t.strictSame(messages.map(({ id, method }) => id ?? method), [1, 'notifications/progress', 2])
})

t.test('an error whose data JSON cannot hold is masked', async (t) => {
  const server = typedServer({ name: 'a', version: '1' }).method('a/b', {}, () => { throw new JsonRpcError(4001, 'No', 1n) })
  const { url } = await serveLegs(t, server)
  t.strictSame((await send(url, modern('a/b'))).last.error, { code: -32603, message: 'Internal error.' })
})

t.test('a large answer to app.inject, which never sets `closed`, is not kept as unread', async (t) => {
  const app = loggingApp()
  t.teardown(() => app.close())
  const server = typedServer({ name: 'a', version: '1' }, { limits: { unsentBytes: 1 } })
  server.tool('large', {}, () => 'x'.repeat(100_000))
  await app.register(mcpEra, server.legs)
  t.equal((await inject(app, modern('tools/call', { name: 'large' }))).json().result.content[0].text.length, 100_000)
  await nextTurn()
  t.ok((await inject(app, modern('tools/call', { name: 'large' }))).json().result, 'its room is free again')
  t.strictSame(app.lines.filter(({ level }) => level >= 40), [])
})
