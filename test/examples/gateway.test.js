import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { loggingApp, refused } from '../support/endpoint.js'
import { open, send, start, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { serve } from '../support/process.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

async function startUpstream (t, without) {
  const probe = newProbe()
  const server = KINDS.sdk(probe)
  const seen = []
  const app = loggingApp().addHook('onSend', async (request) => { seen.push(request) })
  return { probe, server, seen, ...await serveLegs(t, server, { app, [without]: undefined }) }
}

async function startGateway (t) {
  const upstreams = { modern: await startUpstream(t, 'handshake'), handshake: await startUpstream(t, 'modern') }
  return { upstreams, ...await serve(t, 'examples/gateway.js', { MODERN_UPSTREAM: upstreams.modern.url, HANDSHAKE_UPSTREAM: upstreams.handshake.url }) }
}

t.test('each era reaches its upstream byte for byte, with its headers', async (t) => {
  const { url, upstreams, stop } = await startGateway(t)
  for (const setup of CLIENTS) t.equal(await callText(await connect(t, setup, url), 'add', { a: 2, b: 3 }), '5', setup.name)
  const params = { name: 'regional', arguments: { region: 'eu' } }
  const requests = {
    modern: modern('tools/call', params, { headers: { 'mcp-param-region': 'eu' } }),
    handshake: { headers: await shakeHands(url), body: rpc('tools/call', params) }
  }
  for (const [era, { headers, body }] of Object.entries(requests)) {
    const bytes = Buffer.from(`\uFEFF${JSON.stringify({ ...body, id: 'é' }, null, 3)}\r\n`)
    t.match((await send(url, { headers, body: bytes })).last, { id: 'é', result: { content: [{ text: 'eu' }] } })
    t.strictSame(upstreams[era].seen.at(-1).mcpRawBody, bytes)
    t.has(upstreams[era].seen.at(-1).headers, headers)
  }
  t.equal((await send(url, { method: 'DELETE', headers: requests.handshake.headers })).status, 200)
  t.equal(await stop('SIGTERM'), 0)
})

t.test('streams are live, and a disconnect is passed on', async (t) => {
  const { url, upstreams } = await startGateway(t)
  const stream = await open(url, { method: 'GET', headers: await shakeHands(url) })
  upstreams.handshake.server.notify.toolsChanged()
  t.ok(await until(() => stream.last?.method === 'notifications/tools/list_changed'))
  stream.drop()
  const { probe } = upstreams.modern
  for (const [index, progressToken] of [undefined, 'p'].entries()) {
    const { response, drop } = start(url, modern('tools/call', { name: 'wait', _meta: { progressToken } }))
    await until(() => probe.waiting === index + 1)
    if (progressToken) (await response).on('error', () => {})
    drop()
    t.ok(await until(() => probe.aborted === index + 1))
  }
})

t.test('a dead upstream gives a JSON-RPC error', async (t) => {
  const { url, upstreams } = await startGateway(t)
  await upstreams.modern.app.close()
  const answer = await send(url, modern('tools/list'))
  refused(t, answer, 502, -32603, /upstream/)
  t.equal(answer.last.id, 7)
  t.ok(await shakeHands(url))
})
