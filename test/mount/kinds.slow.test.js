import { remoteServer } from 'fastify-mcp-era/remote'
import { stdioServer } from 'fastify-mcp-era/stdio'
import t from 'tap'
import { accept, connectAnswering } from '../support/asking.js'
import { newServer, serve } from '../support/catalog.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { until } from '../support/http.js'
import { KINDS, newProbe } from '../support/servers.js'
import { counter, names } from './support.js'

async function remote (t, probe, era) {
  const server = KINDS['typed, sessions'](probe)
  const { url } = await serve(t, { legs: { [era]: server.legs[era] } })
  return remoteServer({ url })
}

const INNER = {
  typed: (_t, probe) => KINDS.typed(probe),
  'SDK 2.x': (_t, probe) => KINDS.sdk(probe),
  'mounted twice over': (_t, probe) => newServer().mount(KINDS.typed(probe)),
  'modern remote': (t, probe) => remote(t, probe, 'modern'),
  'handshake remote': (t, probe) => remote(t, probe, 'handshake')
}

for (const [kind, create] of Object.entries(INNER)) {
  t.test(`a server that is ${kind} serves every client`, async (t) => {
    const probe = newProbe()
    const server = newServer({ sessions: { owner: () => 'one' } }).tool('own', {}, () => 'own')
    const { url } = await serve(t, server.mount(await create(t, probe), { prefix: 'in' }))
    for (const [index, setup] of CLIENTS.entries()) {
      const client = await connectAnswering(t, setup, url, () => accept({ name: 'Ada' }))
      t.equal(await callText(client, 'in_add', { a: 1, b: 2 }), '3', `${setup.name} calls before it lists`)
      t.strictSame(names(await client.listTools()).slice(0, 2), ['own', 'in_add'])
      t.equal(await callText(client, 'in_regional', { region: 'north' }), 'north')
      t.equal(await callText(client, 'in_ask'), 'Ada')
      t.notMatch(await callText(client, 'in_fail'), 'secret')
      await t.rejects(callText(client, 'add'), /Unknown tool: "add"/)
      await t.rejects(callText(client, 'in_none'), /Unknown tool: "in_none"/)

      const stop = new AbortController()
      await t.rejects(callText(client, 'in_wait', {}, { signal: stop.signal, onprogress: () => until(() => probe.waiting > index).then(() => stop.abort()) }))
      await until(() => probe.aborted > index)
    }
  })
}

t.test('a program and a server of SDK 1.x keep their names with no prefix', async (t) => {
  const program = stdioServer({ command: process.execPath, args: ['test/hosted/programs-fixture.cjs'] }, { shared: true })
  const { url } = await serve(t, newServer().mount(program, { tools: ['echo'] }).mount(counter({ shared: true })))
  for (const [index, setup] of CLIENTS.entries()) {
    const client = await connect(t, setup, url)
    t.equal(await callText(client, 'count'), String(index + 1))
    await until(async () => names(await client.listTools()).join() === 'echo,count,grow')
    t.equal(await callText(client, 'echo', { value: 'hello' }), 'hello')
    t.strictSame(names(await client.listPrompts()), [])
  }
})

t.test('a question after confirm is asked once, and the tool runs once', async (t) => {
  let runs = 0
  const form = { type: 'object', properties: { name: { type: 'string' } } }
  const inner = newServer().tool('greet', {}, async (_args, { elicit }) => {
    runs++
    const first = await elicit('First?', form)
    return `${first.content.name} ${(await elicit('Last?', form)).content.name}`
  })
  const server = newServer({ sessions: {} })
    .mount(inner, { prefix: 'a', confirm: ({ name, arguments: { n } }) => `Run ${name} with ${n}?` })
    .mount(inner, { prefix: 'b', confirm: 'Sure?' })
  const { url } = await serve(t, server)
  for (const setup of CLIENTS) {
    runs = 0
    const client = await connectAnswering(t, setup, url, ({ message }) =>
      message === 'Sure?' ? { action: 'decline' } : accept({ name: message }))
    t.equal(await callText(client, 'a_greet', { n: 1 }), 'First? Last?')
    t.equal(await callText(client, 'b_greet'), 'Not run: the user did not confirm.')
    t.strictSame(client.asked.map(({ message }) => message), ['Run a_greet with 1?', 'First?', 'Last?', 'Sure?'])
    t.equal(runs, 1)
  }
})

t.test('output that is no object is wrapped for the handshake era alone', async (t) => {
  const inner = newServer()
    .tool('list', { output: { type: 'array' } }, () => ({ structuredContent: [1], _meta: { mine: 1 } }))
    .tool('bare', {}, () => ({ structuredContent: 5 }))
    .tool('record', { output: { type: 'object' } }, () => ({ structuredContent: {} }))
  const { url } = await serve(t, newServer().mount(inner))
  for (const setup of CLIENTS) {
    const client = await connect(t, setup, url)
    const wrap = (result) => setup.era === 'modern' ? result : { result }
    t.equal((await client.listTools()).tools[0].outputSchema.type, setup.era === 'modern' ? 'array' : 'object')
    const [list, bare, record] = await Promise.all(['list', 'bare', 'record'].map((name) => client.callTool({ name })))
    t.strictSame([list, bare, record].map((it) => it.structuredContent), [wrap([1]), wrap(5), {}])
    t.equal(list._meta.mine, 1)
  }
})
