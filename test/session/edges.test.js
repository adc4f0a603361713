// Moments at which a session or a response is between two states.
import { SubscribeRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import t from 'tap'
import { z } from 'zod'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { loggingApp, refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { modern, rpc, text } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

async function serve (t, extend, endpoint) {
  const probe = newProbe()
  const server = sdkServer(sdkFactory(probe, extend))
  const { app, url } = await serveLegs(t, server, endpoint)
  return { app, url, probe, server, headers: await shakeHands(url) }
}

const firstId = ({ text }) => /^id: (.+)$/m.exec(text)[1]

t.test('handlerTimeout spares a GET that resumes a call', async (t) => {
  const app = loggingApp({ handlerTimeout: 500 }).get('/silent', () => {})
  const { url, probe, headers } = await serve(t, undefined, { app })
  const call = await open(url, { headers, body: rpc('tools/call', { name: 'wait' }) })
  await until(() => call.text)
  const resumed = await open(url, { method: 'GET', headers: { ...headers, 'last-event-id': firstId(call) } })
  t.equal((await send(new URL('/silent', url), { method: 'GET' })).status, 503, 'the time is up')
  probe.release()
  await resumed.ended
  t.strictSame(resumed.last.result, text('released'))
})

t.test('a call whose session ends during its scope check does not run', async (t) => {
  let proceed
  const scopeChallenge = ({ request }) => request.id === 'refused' ? { scopes: ['a'] } : new Promise((resolve) => { proceed = resolve })
  const { url, headers } = await serve(t, (server) => server.registerTool('late', { scopeChallenge }, () => t.fail('ran')))
  t.equal((await send(url, { headers, body: rpc('tools/call', { name: 'late' }, 'refused') })).status, 403)
  const answer = send(url, { headers, body: rpc('tools/call', { name: 'late' }) })
  await until(() => proceed)
  await send(url, { method: 'DELETE', headers })
  proceed()
  refused(t, await answer, 503, -32603, /^The session has ended/)
})

t.test('each call of a batch gets an error of its own when their session ends', async (t) => {
  const { url, probe, headers } = await serve(t)
  const answer = send(url, { headers, body: [1, 2].map((id) => rpc('tools/call', { name: 'wait' }, id)) })
  await until(() => probe.waiting === 2)
  await send(url, { method: 'DELETE', headers })
  t.match((await answer).messages, [1, 2].map((id) => ({ id, error: { code: -32603, message: /^The session has ended/ } })))
})

t.test('a question that belongs to no call goes on the GET stream, under an id that cannot be guessed', async (t) => {
  let built
  const { url } = await serve(t, (mcp) => { built = mcp })
  const headers = await shakeHands(url, { capabilities: { roots: {} } })
  const stream = await open(url, { method: 'GET', headers })
  const asking = built.server.listRoots()
  const { id } = await until(() => stream.last)
  t.match(id, /^[\da-f-]{36}$/)
  await send(url, { headers, body: { jsonrpc: '2.0', id, result: { roots: [] } } })
  t.strictSame(await asking, { roots: [] })
})

t.test('a response that belongs to no call is dropped, and a repeated subscription is one', async (t) => {
  let built
  const { url, server, headers } = await serve(t, (mcp) => { built = mcp })
  const stream = await open(url, { method: 'GET', headers })
  await built.server.transport.send({ jsonrpc: '2.0', id: 'nobody', result: {} })
  for (const id of [1, 2]) t.strictSame((await send(url, { headers, body: rpc('resources/subscribe', { uri: 'test://a' }, id) })).last.result, {})
  server.notify.resourceUpdated('test://a')
  server.notify.toolsChanged()
  await until(() => stream.last?.method === 'notifications/tools/list_changed')
  t.equal(stream.messages.length, 2)
})

t.test('large wrong arguments get a short result on a session too', async (t) => {
  const inputSchema = z.object({ rows: z.array(z.object({ name: z.string() })) })
  const { url, headers } = await serve(t, (server) => server.registerTool('rows', { inputSchema }, () => t.fail('ran')))
  const { last } = await send(url, { headers, body: rpc('tools/call', { name: 'rows', arguments: { rows: Array(60_000).fill({}) } }) })
  t.match(last.result, { isError: true, content: [{ text: /^Invalid arguments for rows: arguments\/rows\/0 .{1,100}$/ }] })
})

t.test('nothing that a server announces comes before the acknowledgement of a listen', async (t) => {
  const factory = oldFactory({}, ({ server }) => {
    server.registerCapabilities({ resources: { subscribe: true } })
    // One of these falls into each step between the subscription and the acknowledgement.
    const announce = async (uri) => {
      for (let step = 0; step < 100; step++) {
        server.sendResourceUpdated({ uri })
        await null
      }
    }
    server.setRequestHandler(SubscribeRequestSchema, ({ params: { uri } }) => announce(uri) && {})
  })
  const { url } = await serveLegs(t, sdkServer(factory, { shared: true }))
  const stream = await open(url, modern('subscriptions/listen', { notifications: { resourceSubscriptions: ['a://1'] } }))
  await until(() => stream.messages.length > 1)
  t.strictSame(stream.messages.slice(0, 2).map(({ method }) => method), ['notifications/subscriptions/acknowledged', 'notifications/resources/updated'])
})
