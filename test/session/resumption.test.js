import t from 'tap'
import { ResourceTemplate } from '@modelcontextprotocol/server'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { callText, connect, DEFAULT, V1 } from '../support/clients.js'
import { open, send, until } from '../support/http.js'
import { rpc, text, VERSION } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const eventIds = (answer) => [...answer.text.matchAll(/^id: (.+)$/gm)].map(([, id]) => id)
const gist = ({ messages }) => messages.map(({ method, params, result, error }) => params?.progress ?? params?.uri ?? method ?? result?.content[0].text ?? error.message)
const run = (id = 1) => rpc('tools/call', { name: 'run', _meta: { progressToken: 'p' } }, id)
const LISTS = ['notifications/tools/list_changed', 'notifications/resources/list_changed']
const notes = (server) => server.registerResource('note', new ResourceTemplate('note://{id}', {}), {}, () => ({ contents: [] }))
const LOST = /^The connection for this call was lost/

async function serve (t, extend) {
  const probe = newProbe()
  const server = sdkServer(sdkFactory(probe, extend), { sessions: { owner: ({ headers }) => headers['x-user'] ?? 'a' } })
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  /** Begins a call that the test itself moves along. */
  const begin = async (body = run()) => {
    const steps = {}
    probe.run = (_args, { progress }) => new Promise((resolve) => Object.assign(steps, { progress, finish: (value) => resolve(text(value)) }))
    const call = await open(url, { headers, body })
    await until(() => steps.finish && call.text !== '')
    return Object.assign(call, steps)
  }
  const resume = (id, more) => open(url, { method: 'GET', headers: { ...headers, 'last-event-id': id, ...more } })
  const resumed = async (...args) => {
    const answer = await resume(...args)
    await answer.ended
    return answer
  }
  return { url, headers, server, probe, begin, resume, resumed }
}

t.test('a broken call stream goes on from the last event, once, and with nothing of another stream', async (t) => {
  const { begin, resume, resumed } = await serve(t)
  const [call, other] = [await begin(), await begin()]
  await call.progress(1)
  await until(() => call.messages.length === 1)
  call.drop()
  await call.progress(2)
  await other.progress(99)
  const second = await resume(eventIds(call).at(-1))
  await call.progress(3)
  await until(() => second.messages.length === 2)
  const third = await resume(eventIds(second).at(-1))
  t.ok(await second.ended, 'a newer reader takes the place of one that may have died unnoticed')
  call.finish('done')
  await third.ended
  t.strictSame([call, second, third].map(gist), [[1], [2, 3], ['done']])
  t.equal((await resumed(eventIds(third).at(-1))).status, 204)
  t.strictSame(gist(await resumed(eventIds(call)[0])), [1, 2, 3, 'done'], 'the first event has only an id, to resume from')
  other.finish('')
})

t.test('only its own session and owner can resume a stream', async (t) => {
  const { url, headers, probe, resumed } = await serve(t)
  probe.run = () => text('private')
  const [id] = eventIds(await send(url, { headers, body: run() }))
  t.equal((await resumed(id, { 'x-user': 'b' })).status, 404)
  t.match(gist(await resumed(id, await shakeHands(url))), [LOST])
  t.strictSame(gist(await resumed(id)), ['private'])
})

t.test('the log is bounded in bytes and in time, and a call whose result is gone gets an error', async (t) => {
  const timers = t.capture(globalThis, 'setInterval', setInterval)
  const { url, headers, probe, resumed } = await serve(t)
  probe.run = () => text('x'.repeat(6e6))
  const ids = []
  for (let id = 0; id < 5; id++) ids.push(eventIds(await send(url, { headers, body: run(id) }))[0])
  t.match(gist(await resumed(ids[2])), [LOST])
  t.equal(gist(await resumed(ids[3]))[0].length, 6e6)
  const now = Date.now()
  t.capture(Date, 'now', () => now + 120_000)
  timers().find(({ args }) => args[1] === 30_000).args[0]()
  t.match(gist(await resumed(ids[4])), [LOST])
})

t.test('a broken GET stream gets what was announced meanwhile, and after two minutes, that all may have changed', async (t) => {
  const { url, headers, server, resume } = await serve(t, notes)
  const [a, b, c] = ['note://a', 'note://b', 'note://c']
  for (const uri of [a, b, c]) await send(url, { headers, body: rpc('resources/subscribe', { uri }) })
  const hear = async (stream, uri) => {
    server.notify.resourceUpdated(uri)
    await until(() => gist(stream).includes(uri))
  }
  const first = await resume(undefined)
  await hear(first, a)
  first.drop()
  await send(url, { headers, body: rpc('ping') })
  server.notify.resourceUpdated(b)
  const second = await resume(eventIds(first).at(-1))
  await hear(second, c)
  t.strictSame([first, second].map(gist), [[a], [b, c]])
  second.drop()
  await send(url, { headers, body: rpc('ping') })
  const now = Date.now
  t.capture(Date, 'now', () => now() + 120_000)
  server.notify.resourceUpdated(a)
  const third = await resume(eventIds(second).at(-1))
  await until(() => gist(third).includes(c))
  t.strictSame(gist(third), [...LISTS, a, b, c])
})

t.test('a GET stream whose missed events have left the log is told that all may have changed', async (t) => {
  const { url, headers, server, probe, resume } = await serve(t, notes)
  await send(url, { headers, body: rpc('resources/subscribe', { uri: 'note://a' }) })
  const first = await resume(undefined)
  server.notify.toolsChanged()
  await until(() => first.last)
  probe.run = () => text('x'.repeat(9e6))
  for (const id of [1, 2]) await send(url, { headers, body: run(id) })
  const second = await resume(eventIds(first)[0])
  await until(() => gist(second).includes('note://a'))
  t.strictSame(gist(second), [...LISTS, 'note://a'])
})

t.test('an id that was never issued opens a new GET stream', async (t) => {
  const { server, resume } = await serve(t)
  for (const id of ['other', 'pending.junk', 'standing..nobody.3']) {
    const stream = await resume(id)
    server.notify.toolsChanged()
    t.ok(await until(() => gist(stream).includes(LISTS[0])), id)
  }
})

t.test('a stream has no empty event for earlier revisions, and its ids always fit a header', async (t) => {
  const { url, headers, resumed } = await serve(t)
  const earlier = await send(url, { headers: { ...headers, [VERSION]: '2025-06-18' }, body: rpc('ping') })
  t.strictSame([eventIds(earlier).length, earlier.text.includes('data: \n')], [1, false])
  const [id] = eventIds(await send(url, { headers, body: rpc('ping', {}, 'x'.repeat(5000)) }))
  t.ok(id.length < 100)
  t.strictSame((await resumed(id)).last.result, {})
})

const polling = (server) => server.registerTool('poll', {}, async ({ http, mcpReq }) => {
  http.closeSSE()
  http.closeStandaloneSSE()
  await mcpReq.log('error', 'meanwhile')
  return text('polled')
})

t.test('the official clients come back for a result after the server has closed the stream', async (t) => {
  const { url } = await serve(t, polling)
  const results = await Promise.all([DEFAULT, V1].map(async (setup) => callText(await connect(t, setup, url), 'poll')))
  t.strictSame(results, ['polled', 'polled'])
})

t.test('a server closes only streams that their client can resume', async (t) => {
  const { url, headers, resume } = await serve(t, polling)
  const standing = await resume(undefined)
  const poll = (more) => send(url, { headers: { ...headers, ...more }, body: rpc('tools/call', { name: 'poll' }) })
  const closed = await poll()
  await standing.ended
  for (const { text } of [closed, standing]) t.match(text, /data: \n\nretry: 1000\n\n$/)
  for (const more of [{ accept: 'application/json' }, { [VERSION]: '2025-06-18' }]) t.strictSame((await poll(more)).last.result, text('polled'))
})
