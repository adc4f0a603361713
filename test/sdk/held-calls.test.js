import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { accept, answering, CAN_ASK, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { send, until } from '../support/http.js'
import { modern, text } from '../support/messages.js'
import { NAME_FORM, oldFactory } from '../support/old-server.js'
import { serveLegs } from '../support/servers.js'

const owner = ({ headers }) => headers['x-user'] ?? 'someone'

async function start (t, { sessions, ...options } = {}) {
  const probe = {}
  const server = sdkServer(oldFactory(probe), { sessions: { owner, ...sessions }, ...options })
  const { url, app } = await serveLegs(t, server)
  const call = async (name, params, more) => (await send(url, modern('tools/call', { name, ...params }, { capabilities: CAN_ASK, ...more }))).last
  return { url, app, server, probe, call }
}

const GONE = { code: -32602, message: 'names no call that is waiting' }

for (const shared of [false, true, 'owner']) {
  t.test(`shared: ${shared}: a call that asks twice runs once, with each official client`, async (t) => {
    const { url, probe, server } = await start(t, { shared })
    for (const setup of CLIENTS) {
      const client = await connectAnswering(t, setup, url, ({ message }) => accept({ name: message }))
      t.equal(await callText(client, 'ask'), 'First?,Second?', setup.name)
    }
    t.strictSame([probe.runs, server.stats().calls], [CLIENTS.length, 0])
  })

  t.test(`shared: ${shared}: a retry is for its owner, its request and one use`, async (t) => {
    const { call } = await start(t, { shared })
    const retry = answering(await call('ask'), accept({ name: 'a' }))
    t.match((await call('ask', retry, { headers: { 'x-user': 'other' } })).error, GONE)
    t.match((await call('count', retry)).error, GONE)
    for (const requestState of [`${retry.requestState}x`, 'mcp-era-held.*', 'mcp-era-held.']) t.match((await call('ask', { ...retry, requestState })).error, GONE)
    t.match((await call('ask', { ...retry, inputResponses: { a: 1 } })).error, { code: -32602, message: 'inputResponses' })
    const unanswered = await call('ask', { requestState: retry.requestState })
    t.equal(Object.values(unanswered.result.inputRequests)[0].params.message, 'First?')
    const second = await call('ask', answering(unanswered, accept({ name: 'a' })))
    t.match((await call('ask', retry)).error, GONE)
    const last = answering(second, accept({ name: 'b' }))
    t.strictSame((await call('ask', last)).result.content, text('a,b').content)
    t.match((await call('ask', last)).error, GONE)
  })
}

t.test('held calls are bounded in number and time, and their servers close', async (t) => {
  const { call, probe, server } = await start(t, { sessions: { maxPerOwner: 2, idleTimeout: 1500 } })
  const held = [await call('ask'), await call('ask'), await call('ask')]
  t.match((await call('ask', answering(held[0], accept({})))).error, GONE, 'the oldest gave way')
  await until(() => probe.closed === 3)
  t.match((await call('ask', answering(held[2], accept({})))).error, GONE)
  await call('ask')
  await server.endSessions('someone')
  await until(() => probe.closed === 4)
})

t.test('a call that ends while it is held gives its result to the retry', async (t) => {
  const { call, probe } = await start(t)
  const timeout = new AbortController()
  let hasEnded
  probe.run = (_args, _extra, server) => server.elicitInput({ message: '?', requestedSchema: NAME_FORM }, { signal: timeout.signal })
    .catch(() => text(hasEnded = 'gave up'))
  const asked = await call('run')
  timeout.abort()
  await until(() => hasEnded)
  t.strictSame((await call('run', answering(asked, accept({})))).result.content, text('gave up').content)
})
