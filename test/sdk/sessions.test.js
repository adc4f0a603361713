import { McpServer } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { refused } from '../support/endpoint.js'
import { open, send, sleep, start, until } from '../support/http.js'
import { initialize, notification, rpc, text } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const owner = (request) => request.headers['x-user']
const as = (user) => ({ headers: { 'x-user': user } })
const ping = (url, headers) => send(url, { headers, body: rpc('ping', {}, 'ping') })
const wait = (id) => rpc('tools/call', { name: 'wait' }, id)
const cancel = (requestId) => notification('notifications/cancelled', { requestId })

async function serve (t, sessions, extend) {
  const probe = Object.assign(newProbe(), { closed: 0 })
  const factory = sdkFactory(probe, (server, context) => {
    server.server.onclose = () => probe.closed++
    return extend?.(server, context)
  })
  return { probe, ...await serveLegs(t, sdkServer(factory, { sessions })) }
}

t.test('an id that is missing gets 400, and one that is unknown, ended or another\'s gets the same 404', async (t) => {
  const { url } = await serve(t, { owner })
  const [mine, ended] = [await shakeHands(url, as('a')), await shakeHands(url, as('a'))]
  t.equal((await send(url, { method: 'DELETE', headers: ended })).status, 200)
  for (const method of ['POST', 'GET', 'DELETE']) {
    const ask = (headers) => send(url, { method, headers, body: method === 'POST' ? rpc('ping') : undefined })
    refused(t, await ask({ ...mine, 'mcp-session-id': undefined }), 400, -32600, /Mcp-Session-Id header is missing/)
    const unknown = await ask({ ...mine, 'mcp-session-id': 'nonsense' })
    refused(t, unknown, 404, -32600, /No such session/)
    for (const headers of [ended, { ...mine, 'x-user': 'b' }]) t.match(await ask(headers), { status: 404, text: unknown.text })
  }
  t.equal((await ping(url, mine)).status, 200)
  t.equal((await send(url, { headers: mine, body: initialize() })).status, 400, 'a session is initialized once')
  t.equal((await send(url, { headers: mine, body: notification('initialize') })).status, 400)
  t.equal((await send(url, { headers: mine, body: rpc('ping', {}, 0) })).status, 200, 'and that id is free again')
  refused(t, await send(url, { body: initialize() }), 500, -32603, 'Internal error.')
})

t.test('the cap holds under a rush while all sessions are in use, and one owner cannot fill it', async (t) => {
  const gate = { opened: undefined }
  const { url, probe } = await serve(t, { owner, max: 20 }, () => gate.opened)
  /** Lets no session begin until every request has its place or its refusal, and then keeps each in use. */
  const rush = async (users) => {
    let proceed
    gate.opened = new Promise((resolve) => { proceed = resolve })
    let placed = -probe.built
    const answers = users.map((user) => send(url, { ...as(user), body: initialize() }).finally(() => placed++))
    await until(() => placed + probe.built === users.length)
    proceed()
    return Promise.all(answers.map(async (pending, index) => {
      const answer = await pending
      const session = { 'x-user': users[index], 'mcp-session-id': answer.headers['mcp-session-id'] }
      if (answer.status === 200) await open(url, { method: 'GET', headers: session })
      return Object.assign(answer, { session })
    }))
  }
  const greedy = await rush(Array(5).fill('a'))
  t.strictSame(greedy.map(({ status }) => status).sort(), [200, 200, 503, 503, 503])
  refused(t, greedy.find(({ status }) => status === 503), 503, -32603, /has 2 sessions.*maxPerOwner/)
  const full = (await rush(Array.from({ length: 25 }, (_, index) => `user ${index}`))).filter(({ status }) => status !== 200)
  t.equal(full.length, 7)
  t.match(full[0], { status: 503, headers: { 'retry-after': '5' }, last: { id: 0, error: { message: /sessions\.max / } } })
  await send(url, { method: 'DELETE', headers: greedy.find(({ status }) => status === 200).session })
  t.equal((await rush(['a']))[0].status, 200)
})

t.test('an initialize that fails, is refused or is abandoned leaves nothing behind', async (t) => {
  let proceed
  const { url, probe } = await serve(t, { max: 1 }, async (server, { request }) => {
    const how = request.headers['x-how']
    if (how === 'throw') throw new Error('secret')
    if (how === 'refuse') server.server.use('initialize', () => { throw Object.assign(new Error('No'), { code: 1 }) })
    if (how === 'close') server.server.use('initialize', () => server.close())
    if (how === 'stall') await new Promise((resolve) => { proceed = resolve })
  })
  for (const how of ['throw', 'refuse', 'close']) {
    t.match(await send(url, { headers: { 'x-how': how }, body: initialize() }), { headers: { 'mcp-session-id': undefined }, last: { id: 0, error: {} } })
  }
  refused(t, await send(url, { body: rpc('initialize', {}) }), 400, -32602, /initialize needs/)
  refused(t, await send(url, { body: notification('initialize', initialize().params) }), 400, -32600, /header is missing/)
  refused(t, await send(url, { body: initialize(undefined, { experimental: { a: { b: 'x'.repeat(200_000) } } }) }), 413, -32600, /over 128 KiB/)
  const { drop } = start(url, { headers: { 'x-how': 'stall' }, body: initialize() })
  await until(() => proceed)
  drop()
  await until(async () => (await send(url, { body: initialize() })).status === 200)
  proceed()
  t.ok(await until(() => probe.closed === probe.built - 2), 'every server is closed but the live one and the one never returned')
})

t.test('the idle timeout spares streams and calls for as long as their client is there', async (t) => {
  const { url, probe } = await serve(t, { idleTimeout: 500 })
  const streaming = await shakeHands(url)
  const stream = await open(url, { method: 'GET', headers: streaming })
  const calling = await shakeHands(url)
  const call = await open(url, { headers: calling, body: wait(1) })
  const [idle, abandoned] = [await shakeHands(url), await shakeHands(url)]
  ;(await open(url, { headers: abandoned, body: wait(1) })).drop()
  await until(() => probe.closed === 2)
  t.strictSame([(await ping(url, abandoned)).status, probe.aborted], [404, 1], 'a call that never ends keeps no session')
  await sleep(600)
  t.strictSame([(await ping(url, idle)).status, (await ping(url, streaming)).status, (await ping(url, calling)).status], [404, 200, 200])
  stream.drop()
  probe.release()
  await call.ended
  await until(() => probe.closed === 4)
  t.strictSame([(await ping(url, streaming)).status, (await ping(url, calling)).status], [404, 404])
})

t.test('notifications/cancelled aborts a call and ends its stream with no response', async (t) => {
  const { url, probe } = await serve(t)
  const [headers, other] = [await shakeHands(url), await shakeHands(url)]
  const single = await open(url, { headers, body: wait(0) })
  const batch = await open(url, { headers, body: [wait(1), wait(2)] })
  await until(() => probe.waiting === 3)
  await send(url, { headers: other, body: cancel(2) })
  for (const id of [0, 1, 99]) t.equal((await send(url, { headers, body: cancel(id) })).status, 202)
  t.ok(await single.ended)
  t.strictSame([single.messages, probe.aborted], [[], 2])
  probe.release()
  await batch.ended
  t.match(batch.messages, [{ id: 2, result: text('released') }])
  t.equal(batch.messages.length, 1)
})

t.test('calls with the same id each get their own result, and a cancellation that fits several stops none', async (t) => {
  const finish = {}
  const { app, url } = await serve(t, {}, (server) => server.registerTool('echo', {}, ({ http }) => new Promise((resolve) => {
    const name = http.req.headers.get('x-name')
    finish[name] = () => resolve(text(name))
  })))
  const headers = await shakeHands(url)
  const echo = (name) => open(url, { headers: { ...headers, 'x-name': name }, body: rpc('tools/call', { name: 'echo' }, 1) })
  const calls = [await echo('a'), await echo('b'), await echo('c')]
  await send(url, { headers, body: cancel(1) })
  t.match(app.lines.find(({ level }) => level === 40).msg, /several running calls have its request id/)
  for (const name of ['c', 'a', 'b']) finish[name]()
  await Promise.all(calls.map(({ ended }) => ended))
  t.strictSame(calls.map(({ messages }) => messages), ['a', 'b', 'c'].map((name) => [{ jsonrpc: '2.0', id: 1, result: text(name) }]))

  const first = await echo('first')
  t.equal((await send(url, { headers, body: notification('notifications/cancelled', { requestId: 1, reason: null }) })).status, 202)
  const second = await echo('second')
  finish.first()
  await first.ended
  finish.second()
  await second.ended
  t.strictSame([first.messages, second.messages.map(({ result }) => result)], [[], [text('second')]], 'nor does a cancelled call answer a later one')
})

t.test('DELETE fails the calls in flight and ends the stream, and a new GET replaces the old', async (t) => {
  const { url, probe } = await serve(t)
  const headers = await shakeHands(url)
  const old = await open(url, { method: 'GET', headers: { ...headers, accept: undefined } })
  const stream = await open(url, { method: 'GET', headers })
  t.strictSame([old.status, stream.status, await old.ended], [200, 200, true])
  const call = await open(url, { headers, body: wait(1) })
  await until(() => probe.waiting === 1)
  await send(url, { method: 'DELETE', headers })
  t.strictSame([await stream.ended, await call.ended, probe.aborted], [true, true, 1])
  t.match(call.last, { id: 1, error: { code: -32603, message: /session has ended/ } })
})

t.test('a server that closes itself ends its session', async (t) => {
  let built
  const { url } = await serve(t, {}, (server) => { built = server })
  const headers = await shakeHands(url)
  await built.close()
  t.equal((await ping(url, headers)).status, 404)
})

t.test('initialize agrees only on what both the server and the endpoint speak', async (t) => {
  const server = sdkServer(() => new McpServer({ name: 'a', version: '1' }, { supportedProtocolVersions: ['2025-06-18', '2025-03-26'] }))
  const some = await serveLegs(t, server, { versions: { handshake: ['2025-03-26', '2025-11-25'] } })
  t.equal((await send(some.url, { body: initialize() })).last.result.protocolVersion, '2025-03-26')
  const none = await serveLegs(t, server, { versions: { handshake: ['2025-11-25'] } })
  t.equal((await send(none.url, { body: initialize() })).status, 500)
  t.match(none.app.lines.find(({ err }) => err).err.message, /supportedProtocolVersions has none/)
})
