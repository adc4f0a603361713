import { setImmediate as nextTurn } from 'node:timers/promises'
import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'
import { ResponseWriter } from '../../dist/plugin/http/writer.js'
import { inject, loggingApp } from '../support/endpoint.js'
import { messagesIn } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'

/** For orders of parts that the legs produce only in a race. */
async function messagesAfter (body, parts) {
  const app = Fastify().post('/mcp', (_request, reply) => {
    const answer = new ResponseWriter(reply)
    for (const part of parts) answer.put(part)
  })
  const response = await inject(app, { body })
  return messagesIn(response.body, response.headers['content-type'])
}

t.test('responses that were held for JSON go into a stream that opens later', async (t) => {
  const parts = [{ type: 'message', id: 1, json: '1' }, { type: 'message', json: '"note"' }, { type: 'message', id: 2, json: '2' }, { type: 'end' }]
  t.strictSame(await messagesAfter([rpc('a', {}, 1), rpc('a', {}, 2)], parts), [1, 'note', 2])
})

t.test('a whole response ends a stream that is already open', async (t) => {
  t.strictSame(await messagesAfter({}, [{ type: 'message', json: '1' }, { type: 'whole', status: 400, headers: {}, text: '{}' }]), [1])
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
