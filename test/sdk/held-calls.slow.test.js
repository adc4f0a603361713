import { fileURLToPath } from 'node:url'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { waitingBudget } from '../../dist/plugin/limits/budget.js'
import { byteLimits } from '../../dist/plugin/limits/limits.js'
import { accept, answering, CAN_ASK, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { record, tenant } from '../support/hooks.js'
import { send, start as startRequest, until } from '../support/http.js'
import { modern, text } from '../support/messages.js'
import { NAME_FORM, oldFactory } from '../support/old-server.js'
import { launch } from '../support/process.js'
import { serveLegs } from '../support/servers.js'

const owner = ({ headers }) => headers['x-user'] ?? 'someone'

async function start (t, { sessions, ...options } = {}) {
  const probe = {}
  const server = sdkServer(oldFactory(probe), { shared: false, sessions: { owner, ...sessions }, ...options })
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
    t.match((await call('ask', { ...retry, inputResponses: { 'input-1': 1 } })).error, { code: -32602, message: 'inputResponses' })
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

for (const shared of [false, true]) {
  t.test(`shared: ${shared}: held calls with large arguments do not fill a heap of 200 MiB`, async (t) => {
    const ready = /Serving MCP at (\S+)\n/
    const script = fileURLToPath(new URL('capped-server.js', import.meta.url))
    const { output } = await launch(t, process.execPath, ['--max-old-space-size=200', script], ready, { SHARED: String(shared) })
    const call = async (params) => (await send(ready.exec(output)[1], modern('tools/call', { name: 'wipe', ...params }, { capabilities: CAN_ASK }))).last
    const agree = (asked) => call(answering(asked, accept({})))
    const long = { arguments: { text: 'x'.repeat(900_000) } }
    const [small, oldest] = [await call({ arguments: { small: 1 } }), await call(long)]
    for (let count = 0; count < 40; count++) await call(long)
    for (let count = 0; count < 12; count++) await call({ arguments: { rows: Array(300_000).fill({}) } })
    t.match((await agree(oldest)).error, GONE)
    t.strictSame([await agree(small), await agree(await call(long))].map(({ result }) => result?.content[0].text), ['small', 'text'], 'a small one and a new one stay')
  })
}

t.test('a call for which there is no memory is told so, and is not held', async (t) => {
  const { call, probe } = await start(t)
  const others = { rank: 0, release () {} }
  // The next byte is one too many.
  waitingBudget.set(others, byteLimits.waitingCallBytes)
  t.match((await call('ask')).error, { code: -32603, message: 'Too many calls are waiting' })
  waitingBudget.set(others, 0)
  t.equal(probe.closed, 1)
})

t.test('a held call is not a running one, and each request of it has its hooks', async (t) => {
  const { call, server, app, probe } = await start(t)
  const seen = record(server)
  const second = await call('ask', answering(await call('ask'), accept({ name: 'a' })))
  t.strictSame(server.stats(), { ready: true, sessions: 0, streams: 0, calls: 0 })
  const last = answering(second, accept({ name: 'b' }))
  await Promise.all([call('ask', last), call('ask', last)])
  t.strictSame((await seen.ended(4)).sort(), ['ask error', 'ask input-required', 'ask input-required', 'ask ok'])
  await call('ask')
  await app.close()
  t.strictSame([probe.closed, seen.before.length, seen.after.length], [2, 5, 5])
})

t.test('a call whose server closes while it is held is gone', async (t) => {
  const { call, probe } = await start(t, { shared: true })
  const retry = answering(await call('ask'), accept({ name: 'a' }))
  await probe.servers[0].close()
  t.match((await call('ask', retry)).error, GONE)
})

t.test('a client that leaves while its call is being held leaves nothing behind', async (t) => {
  let name
  const { url, call, probe } = await start(t, { sessions: { maxPerOwner: 2, owner: () => name ?? new Promise((resolve) => { probe.name = resolve }) } })
  name = 'a'
  const kept = answering(await call('ask'), accept({ name: 'a' }))
  name = undefined
  const { drop } = startRequest(url, modern('tools/call', { name: 'ask' }, { capabilities: CAN_ASK }))
  await until(() => probe.name)
  drop()
  await until(() => probe.closed === 1)
  probe.name(name = 'a')
  await call('ask')
  t.equal((await call('ask', kept)).result.resultType, 'input_required', 'its place was free for the next')
})

t.test('an owner\'s server does not give way while a retry runs on it', async (t) => {
  const { call, probe } = await start(t, { shared: 'owner', sessions: { max: 1 } })
  probe.run = async (_args, _extra, server) => {
    await server.elicitInput({ message: '?', requestedSchema: NAME_FORM })
    return new Promise((resolve) => { probe.finish = resolve })
  }
  const retry = call('run', answering(await call('run'), accept({})))
  const other = () => call('count', {}, { headers: { 'x-user': 'other' } })
  await until(() => probe.finish)
  t.match((await other()).error.message, 'no room')
  probe.finish(text('done'))
  t.strictSame((await retry).result.content, text('done').content)
  await until(async () => (await other()).result)
  t.equal(probe.closed, 1)
})

t.test('tenants have their own servers and held calls', async (t) => {
  const { call, server, probe } = await start(t, { shared: 'owner', tenant })
  const of = (name) => ({ headers: { 'x-tenant': name } })
  const count = async (name) => (await call('count', {}, of(name))).result.content[0].text
  t.strictSame([await count('x'), await count('x'), await count('y')], ['1', '2', '1'])
  const retry = answering(await call('ask', {}, of('x')), accept({ name: 'a' }))
  t.match((await call('ask', retry, of('y'))).error, GONE)
  await server.endSessions('someone', { tenant: 'y' })
  t.strictSame([await count('x'), await count('y'), probe.closed], ['3', '1', 1])
  t.equal((await call('ask', retry, of('x'))).result.resultType, 'input_required')
})

for (const shared of [true, 'owner']) {
  t.test(`shared: ${shared}: a request that outlasts the shutdown opens no server`, async (t) => {
    let resume
    const authInfo = () => new Promise((resolve) => { resume = resolve })
    const { call, app, probe } = await start(t, { shared, authInfo, shutdownGrace: 1 })
    const answer = call('count')
    await until(() => resume)
    await app.close()
    resume()
    t.match((await answer).error.message, 'shut down')
    await new Promise(setImmediate)
    t.equal(probe.servers.length, 0)
  })
}
