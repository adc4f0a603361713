import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { initialize, modern, notification, rpc, VERSION } from '../support/messages.js'
import { KINDS, newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const owner = (request) => request.headers['x-user']
const as = (user) => ({ headers: { 'x-user': user } })
const wait = (id) => rpc('tools/call', { name: 'wait' }, id)

async function serve (t, options, endpoint) {
  const probe = newProbe()
  const { url } = await serveLegs(t, sdkServer(sdkFactory(probe), options), endpoint)
  const statuses = async (...sessions) => {
    const found = []
    for (const headers of sessions) found.push((await send(url, { headers, body: rpc('ping') })).status)
    return found
  }
  return { url, probe, statuses }
}

t.test('at the cap the longest idle session gives way, an owner\'s own first', async (t) => {
  const { url, statuses } = await serve(t, { sessions: { owner, max: 3, maxPerOwner: 2 } })
  const [a, b, c] = [await shakeHands(url, as('a')), await shakeHands(url, as('b')), await shakeHands(url, as('c'))]
  await statuses(a)
  const d = await shakeHands(url, as('d'))
  t.strictSame(await statuses(b, c, a, d), [404, 200, 200, 200])
  const again = await shakeHands(url, as('d'))
  t.strictSame(await statuses(d, c, a, again), [404, 200, 200, 200])
  refused(t, await send(url, { ...as('e'), body: rpc('initialize', {}) }), 400, -32602, /initialize needs/)
  t.strictSame(await statuses(c, a, again), [200, 200, 200], 'a bad initialize costs nobody a session')
})

t.test('at an owner\'s cap only that owner\'s sessions give way', async (t) => {
  const { url, statuses } = await serve(t, { sessions: { owner, max: 10, maxPerOwner: 1 } })
  const [other, first, second] = [await shakeHands(url, as('b')), await shakeHands(url, as('a')), await shakeHands(url, as('a'))]
  t.strictSame(await statuses(other, first, second), [200, 404, 200])
})

t.test('a session whose client has left a call running gives way last', async (t) => {
  const { url, probe, statuses } = await serve(t, { sessions: { max: 2 } })
  const calling = await shakeHands(url)
  ;(await open(url, { headers: calling, body: wait(1) })).drop()
  const idle = await shakeHands(url)
  await open(url, { method: 'GET', headers: await shakeHands(url) })
  t.strictSame([await statuses(idle), probe.aborted], [[404], 0])
  await shakeHands(url)
  t.strictSame([await statuses(calling), probe.aborted], [[404], 1])
})

t.test('a session has at most 1,000 calls in flight, and can still cancel them', async (t) => {
  const { url, probe, statuses } = await serve(t)
  const headers = { ...await shakeHands(url), [VERSION]: '2025-03-26' }
  for (let batch = 0; batch < 10; batch++) (await open(url, { headers, body: Array.from({ length: 100 }, (_, id) => wait(batch * 100 + id)) })).drop()
  await until(() => probe.waiting === 1000)
  refused(t, await send(url, { headers, body: wait(-1) }), 429, -32600, /at most 1000 calls in flight/)
  t.strictSame(await statuses(await shakeHands(url)), [200])
  t.equal((await send(url, { headers, body: notification('notifications/cancelled', { requestId: 5 }) })).status, 202)
  t.strictSame([await statuses(headers), probe.waiting, probe.aborted], [[200], 1000, 1])
  probe.release()
})

t.test('limits.callsPerSession refuses a whole POST, until a call ends', async (t) => {
  for (const kind of ['sdk', 'typed, sessions']) {
    const probe = newProbe()
    const { url } = await serveLegs(t, KINDS[kind](probe, { limits: { callsPerSession: 2 } }))
    const headers = { ...await shakeHands(url), [VERSION]: '2025-03-26' }
    const running = send(url, { headers, body: wait(1) })
    await until(() => probe.waiting === 1)
    refused(t, await send(url, { headers, body: [wait(2), wait(3)] }), 429, -32600, /at most 2 calls in flight/)
    t.equal(probe.waiting, 1)
    probe.release()
    await running
    t.equal((await send(url, { headers, body: [wait(2), wait(3)] })).messages.filter(({ result }) => result).length, 2)
  }
})

t.test('a session belongs to the path parameters that it began with', async (t) => {
  const { url } = await serve(t, {}, { path: '/t/:tenant/mcp' })
  const at = (tenant) => url.replace('/mcp', `/t/${tenant}/mcp`)
  const headers = await shakeHands(at('a'))
  for (const method of ['GET', 'DELETE']) t.equal((await send(at('b'), { method, headers })).status, 404)
  const ping = async (address) => (await send(address, { headers, body: rpc('ping') })).status
  t.strictSame([await ping(at('b')), await ping(at('a')), await ping(`${at('%61')}?x=1`)], [404, 200, 200])
})

t.test('a slow initialize stays JSON, so that it can carry the session id', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), () => new Promise((resolve) => setTimeout(resolve, 50))), { keepAlive: 5 }))
  t.match((await send(url, { body: initialize() })).headers, { 'content-type': /^application\/json/, 'mcp-session-id': /^.{36}$/ })
})

t.test('with no sessions, the handshake era advertises no announcements', async (t) => {
  const { url } = await serve(t, { sessions: false })
  t.strictSame((await send(url, { body: initialize() })).last.result.capabilities, { logging: {}, tools: {}, resources: {} })
  t.strictSame((await send(url, modern('server/discover'))).last.result.capabilities.resources, { listChanged: true, subscribe: true })
})

t.test('a client of the HTTP+SSE transport is told that it is not served', async (t) => {
  const { url } = await serve(t)
  refused(t, await send(url, { method: 'GET', headers: { accept: 'text/event-stream' } }), 400, -32600, /header is missing.*HTTP\+SSE transport of 2024 is not served/)
})
