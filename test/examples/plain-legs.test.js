import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { AUTO, callText, CLIENTS, connect } from '../support/clients.js'
import { listen, send } from '../support/http.js'
import { serve } from '../support/process.js'

const { url } = await serve(t, 'examples/plain-legs.js')

for (const setup of CLIENTS) {
  await t.test(`the ${setup.name} client lists and calls a tool in the ${setup.era} era`, async (t) => {
    const client = await connect(t, setup, url)
    t.equal(client.transport.protocolVersion, setup.era === 'modern' ? '2026-07-28' : '2025-11-25')
    t.match(await client.listTools(), { tools: [{ name: 'add' }] })
    t.equal(await callText(client, 'add', { a: 2, b: 3 }), '5')
  })
}

await t.test('with only a handshake leg, the auto client falls back', async (t) => {
  const forward = async ({ body }, reply) => {
    const answer = await send(url, { body })
    return reply.code(answer.status).type('application/json').send(answer.text)
  }
  const app = Fastify().register(mcpEra, { handshake: async (leg) => { leg.post('/', forward) } })
  const client = await connect(t, AUTO, await listen(t, app))
  t.equal(client.transport.protocolVersion, '2025-11-25')
  t.equal(await callText(client, 'add', { a: 2, b: 3 }), '5')
})
