// Results that wait for room in `limits.unsentBytes`.
import http2 from 'node:http2'
import { gunzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { loggingApp } from '../support/endpoint.js'
import { open, send, start, until } from '../support/http.js'
import { modern, rpc, text, wire } from '../support/messages.js'
import { KINDS, newProbe, QUESTION, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'
import { serveTasks, statesOn } from '../support/tasks.js'

const MIB = 2 ** 20
const limits = { unsentBytes: 4 * MIB }
const run = (args) => modern('tools/call', { name: 'run', arguments: args })
const sizeOf = ({ result }) => result.content[0].text.length
const warningsOf = (app) => app.lines.filter(({ level }) => level === 40).map(({ msg }) => msg)

async function serve (t, { kind = 'typed', app, ...options } = {}) {
  const probe = newProbe()
  probe.run = ({ size, letter = 'x' }) => {
    probe.sent++
    return text(letter.repeat(size))
  }
  const server = KINDS[kind](probe, { limits, shutdownGrace: 20, ...options })
  return { probe, server, ...await serveLegs(t, server, { app }) }
}

/** Fills the budget with a response that is not read. */
async function fill (t, url) {
  const { response, drop } = start(url, run({ size: 14 * MIB }))
  t.teardown(drop)
  return (await response).on('error', () => {})
}

for (const kind of ['typed', 'sdk']) {
  t.test(`${kind}: in a full budget, small results pass, large ones wait, and too many get an error`, async (t) => {
    const { app, url, probe } = await serve(t, { kind })
    const unread = await fill(t, url)
    const waiting = [1, 2, 3].map(() => send(url, run({ size: 1.5 * MIB })))
    await until(() => probe.sent === 4)
    t.equal(sizeOf((await send(url, run({ size: 10 }))).last), 10)
    t.match((await send(url, run({ size: MIB, letter: 'y' }))).last.error, { code: -32603, message: /limits\.unsentBytes/ })
    await unread.toArray()
    for (const answer of waiting) t.equal(sizeOf((await answer).last), 1.5 * MIB)
    t.strictSame(warningsOf(app), [])
  })
}

t.test('a reader that has stopped gives its room to a result that waits', async (t) => {
  const { app, url } = await serve(t)
  const unread = await fill(t, url)
  t.equal(sizeOf((await send(url, run({ size: MIB }))).last), MIB)
  t.match(warningsOf(app), [/^Cut off/])
  await t.rejects(unread.toArray())
})

t.test('a reader that stops far behind is cut off even while there is room', async (t) => {
  const { app, url } = await serve(t, { limits: { unsentBytes: 256 * MIB } })
  const unread = (await start(url, run({ size: 32 * MIB })).response).on('error', () => {})
  await until(() => warningsOf(app).some((line) => /reader is \d+ MiB behind/.test(line)))
  await t.rejects(unread.toArray())
})

t.test('a result whose client has left waits no longer', async (t) => {
  const { url, probe, server } = await serve(t)
  const unread = await fill(t, url)
  const leaving = start(url, run({ size: 2 * MIB }))
  await until(() => probe.sent === 2)
  leaving.drop()
  await until(() => server.stats().calls === 0)
  const next = send(url, run({ size: MIB, letter: 'y' }))
  await until(() => probe.sent === 3)
  await unread.toArray()
  t.equal(sizeOf((await next).last), MIB)
})

t.test('a result that cannot be serialized fails as usual in a full budget', async (t) => {
  const { url, probe } = await serve(t)
  const unread = await fill(t, url)
  const circle = {}
  circle.self = circle
  const answers = []
  for (const _meta of [circle, { inner: { get broken () { throw new Error('secret') } } }]) {
    const count = probe.sent
    probe.run = () => ({ ...text(probe.sent++), _meta })
    answers.push(send(url, run({})))
    await until(() => probe.sent > count)
  }
  await unread.toArray()
  for (const answer of answers) t.equal((await answer).last.error.code, -32603)
})

t.test('progress that is not awaited is left out before it overruns the budget', async (t) => {
  const { app, url } = await serve(t)
  const params = { name: 'flood', arguments: { count: 400, awaited: false }, _meta: { progressToken: 'p' } }
  const { messages } = await send(url, modern('tools/call', params))
  t.ok(messages.length < 100)
  t.has(messages.at(-1).result, text('flooded'))
  t.match(warningsOf(app), [/^Left out/])
})

t.test('a stream whose other notifications overrun the budget ends', async (t) => {
  const { app, url, server } = await serve(t, { kind: 'sdk', limits: { unsentBytes: 50_000 } })
  const stream = await open(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }, { id: 'x'.repeat(70_000) }))
  await until(() => stream.text.includes('acknowledged'))
  await fill(t, url)
  server.notify.toolsChanged()
  t.equal(await stream.ended, false)
  t.match(warningsOf(app), [/^Cut off/])
})

for (const accept of ['application/json', 'application/json, text/event-stream']) {
  t.test(`a batch that is larger than the budget arrives whole for ${accept}`, async (t) => {
    const { url } = await serve(t)
    const body = Array.from({ length: 20 }, (_, id) => rpc('tools/call', { name: 'run', arguments: { size: MIB } }, id))
    const { messages, headers } = await send(url, { headers: { accept }, body })
    t.strictSame(messages.map(sizeOf), body.map(() => MIB))
    t.match(headers['content-type'], accept.split(', ').at(-1))
  })
}

t.test('an onSend hook gets large JSON as a string, and no character is split', async (t) => {
  const app = loggingApp()
  app.addHook('onSend', async (request, _reply, payload) => {
    const changed = payload.replaceAll('a', 'bb')
    return request.headers['x-buffer'] ? Buffer.from(changed) : changed
  })
  const { url } = await serve(t, { app })
  for (const headers of [{}, { 'x-buffer': 'yes' }]) {
    const request = run({ size: 100_000, letter: 'a😀.' })
    const answer = await send(url, { ...request, headers: { ...request.headers, ...headers } })
    t.ok(answer.last.result.content[0].text === 'bb😀.'.repeat(100_000))
    t.equal(Number(answer.headers['content-length']), Buffer.byteLength(answer.text))
  }
})

t.test('large JSON can be compressed', async (t) => {
  const { url } = await serve(t, { app: loggingApp().register(compress) })
  const { headers, body } = run({ size: MIB })
  const incoming = await start(url, { headers: { ...headers, 'accept-encoding': 'gzip' }, body }).response
  t.equal(sizeOf(JSON.parse(gunzipSync(Buffer.concat(await incoming.toArray())))), MIB)
})

t.test('the bytes of a buffer count towards the results that wait', async (t) => {
  const { url, probe } = await serve(t)
  const unread = await fill(t, url)
  const first = send(url, run({ size: MIB }))
  await until(() => probe.sent === 2)
  probe.run = () => ({ ...text(''), _meta: { bytes: Buffer.alloc(2 * MIB) } })
  t.match((await send(url, run({}))).last.error.message, /limits\.unsentBytes/)
  await unread.toArray()
  t.equal(sizeOf((await first).last), MIB)
})

t.test('in a budget that is overrun, a replayed result gets an error, and a question still goes out', async (t) => {
  const probe = { ...newProbe(), run: ({ size }) => text('x'.repeat(size)) }
  const question = { ...QUESTION, params: { ...QUESTION.params, message: 'x'.repeat(100_000) } }
  const factory = sdkFactory(probe, (mcp) => mcp.registerTool('long', {}, async ({ mcpReq }) => {
    await mcpReq.log('error', 'The stream is open.')
    return text((await mcpReq.send(question)).action)
  }))
  const { url } = await serveLegs(t, sdkServer(factory, { limits, shutdownGrace: 20 }))
  const headers = await shakeHands(url, { capabilities: { elicitation: {} } })
  const call = await send(url, { headers, body: rpc('tools/call', { name: 'run', arguments: { size: MIB } }) })
  await fill(t, url)
  const resumed = await send(url, { method: 'GET', headers: { ...headers, 'last-event-id': /^id: (.+)$/m.exec(call.text)[1] } })
  t.match(resumed.last.error.message, /limits\.unsentBytes/)
  const asking = await open(url, { headers, body: rpc('tools/call', { name: 'long' }) })
  t.ok(await until(() => asking.last?.method === 'elicitation/create'))
})

t.test('on HTTP/2, only the stream that has stopped is cut off', async (t) => {
  const { app, url } = await serve(t, { app: loggingApp({ http2: true }) })
  const client = http2.connect(new URL(url).origin)
  t.teardown(() => client.destroy())
  const ask = (size) => {
    const { headers, body } = wire(run({ size }))
    return client.request({ ':method': 'POST', ':path': '/mcp', ...headers }).on('error', () => {}).end(body)
  }
  await new Promise((resolve) => ask(8 * MIB).on('response', resolve))
  t.equal(sizeOf(JSON.parse(Buffer.concat(await ask(MIB).toArray()))), MIB)
  t.match(warningsOf(app), [/^Cut off/])
})

t.test('a task\'s result waits for room too, and its first word still wins', async (t) => {
  const { url } = await serve(t)
  const tasks = await serveTasks(t, 'sdk')
  const [first, second] = [await tasks.begin(), await tasks.begin()]
  const stream = await tasks.listen([first.id])
  const unread = await fill(t, url)
  first.run.complete(text('x'.repeat(1_000_000)))
  first.run.fail({ code: 1, message: 'Too late' })
  await second.run.complete(text('y'.repeat(2 * MIB)))
  t.match((await tasks.get(second.id)).error.message, /limits\.unsentBytes/)
  t.equal((await tasks.get(first.id)).status, 'working')
  await unread.toArray()
  t.equal(sizeOf(await until(() => statesOn(stream).find(({ status }) => status === 'completed'))), 1_000_000)
})
