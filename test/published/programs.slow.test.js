// Published programs, unchanged, behind stdioServer.
import { realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { stdioServer } from 'fastify-mcp-era/stdio'
import { accept, connectAnswering } from '../support/asking.js'
import { AUTO, callText, CLIENTS, connect, V1 } from '../support/clients.js'
import { LATEST_HANDSHAKE, MODERN } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'

const { resolve } = createRequire(import.meta.url)
const as = (user) => ({ requestInit: { headers: { 'x-user': user } } })

async function host (t, name, ...args) {
  const program = { command: process.execPath, args: [resolve(`@modelcontextprotocol/server-${name}/dist/index.js`), ...args] }
  const owner = (request) => request.headers['x-user'] ?? 'someone'
  return (await serveLegs(t, stdioServer(program, { sessions: { owner } }))).url
}

t.test('sequential thinking counts for each caller', async (t) => {
  const url = await host(t, 'sequential-thinking')
  const thought = { thought: 'Hm', thoughtNumber: 1, totalThoughts: 9, nextThoughtNeeded: true }
  const think = async (client) => JSON.parse(await callText(client, 'sequentialthinking', thought)).thoughtHistoryLength
  const [ann, bob, session] = [await connect(t, AUTO, url, as('ann')), await connect(t, AUTO, url, as('bob')), await connect(t, V1, url, as('ann'))]
  t.strictSame([ann, bob, session].map(({ transport }) => transport.protocolVersion), [MODERN, MODERN, LATEST_HANDSHAKE])
  t.strictSame([await think(ann), await think(ann), await think(ann)], [1, 2, 3])
  t.strictSame([await think(bob), await think(session), await think(session), await think(ann)], [1, 1, 2, 4])
})

t.test('filesystem keeps to its directory, whatever roots a client has', async (t) => {
  const folder = realpathSync(t.testdir({ open: { 'a.txt': 'hello' }, closed: { 'b.txt': 'secret' } }))
  const url = await host(t, 'filesystem', join(folder, 'open'))
  for (const setup of CLIENTS) {
    const client = await connectAnswering(t, setup, url, () => ({ roots: [{ uri: pathToFileURL(folder).href }] }))
    t.equal(await callText(client, 'read_text_file', { path: join(folder, 'open/a.txt') }), 'hello', setup.name)
    t.match(await callText(client, 'read_text_file', { path: join(folder, 'closed/b.txt') }), /Access denied/, setup.name)
  }
})

t.test('everything asks, samples and reports progress', async (t) => {
  const url = await host(t, 'everything')
  for (const setup of CLIENTS) {
    const client = await connectAnswering(t, setup, url, (params, method) =>
      method === 'elicitation/create' ? accept({ name: 'Ada' }) : { role: 'assistant', model: 'echo', content: { type: 'text', text: 'sampled' } })
    t.equal(await callText(client, 'get-sum', { a: 2, b: 3 }), 'The sum of 2 and 3 is 5.', setup.name)
    t.match(JSON.stringify(await client.callTool({ name: 'trigger-elicitation-request', arguments: {} })), /Ada/, setup.name)
    t.match(await callText(client, 'trigger-sampling-request', { prompt: 'Hi' }), /sampled/, setup.name)
    const steps = []
    await callText(client, 'trigger-long-running-operation', { duration: 0.2, steps: 2 }, { onprogress: ({ progress }) => steps.push(progress) })
    t.equal(steps[0], 1, setup.name)
  }
})
