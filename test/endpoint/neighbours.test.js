// The endpoint in one app with plugins that wrap or record its routes.
import { once } from 'node:events'
import FastifyOtel from '@fastify/otel'
import swagger from '@fastify/swagger'
import websocket from '@fastify/websocket'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import Fastify from 'fastify'
import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { endpoint, inject, refused } from '../support/endpoint.js'
import { listen, send, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

function tracing (exporter = new InMemorySpanExporter()) {
  const instrumentation = new FastifyOtel()
  instrumentation.setTracerProvider(new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }))
  return instrumentation.plugin()
}

const NEIGHBOURS = {
  websocket: (app) => app.register(websocket),
  otel: (app) => app.register(tracing()),
  'all three': (app) => app.register(tracing()).register(websocket).register(swagger)
}

for (const [name, addTo] of Object.entries(NEIGHBOURS)) {
  t.test(`${name}: a method that no leg routes gets 405`, async (t) => {
    const onlyPost = async (leg) => { leg.post('/', async () => 'ok') }
    for (const handshake of [undefined, onlyPost]) {
      const app = await endpoint({ handshake }, addTo(Fastify()))
      for (const method of ['GET', 'DELETE', 'PUT']) {
        const response = await inject(app, { method })
        refused(t, response, 405, -32600, method)
        t.equal(response.headers.allow, 'POST')
      }
      refused(t, await inject(app, { body: '{' }), 400, -32700, /not JSON/)
    }
  })

  t.test(`${name}: every client calls every kind of server`, async (t) => {
    for (const [kind, createServer] of Object.entries(KINDS)) {
      const { url } = await serveLegs(t, createServer(newProbe()), { app: addTo(Fastify()) })
      for (const setup of CLIENTS) {
        const client = await connect(t, setup, url)
        t.equal(await callText(client, 'add', { a: 1, b: 2 }), '3', `${kind}, ${setup.name}`)
      }
    }
  })
}

t.test('the app\'s own WebSocket works, and an upgrade at the endpoint gets 405', async (t) => {
  const app = await Fastify().register(websocket)
  app.get('/echo', { websocket: true }, (socket) => { socket.on('message', (data) => socket.send(data)) })
  const url = await listen(t, await endpoint({ handshake: undefined }, app))
  const socket = await app.injectWS('/echo')
  socket.send('hello')
  t.equal(String((await once(socket, 'message'))[0]), 'hello')
  socket.terminate()
  const headers = { connection: 'upgrade', upgrade: 'websocket' }
  refused(t, await send(url, { method: 'GET', headers }), 405, -32600, 'GET')
})

t.test('a request has one span, whether it is served or refused', async (t) => {
  const exporter = new InMemorySpanExporter()
  const app = await endpoint({ handshake: undefined }, Fastify().register(tracing(exporter)))
  for (const request of [modern('tools/list'), { body: '{' }, { method: 'GET' }]) await inject(app, request)
  const spans = () => exporter.getFinishedSpans().filter(({ name }) => name === 'request')
  await until(() => spans().length >= 3)
  const seen = spans().map(({ attributes }) => [attributes['http.route'], attributes['http.response.status_code']])
  t.strictSame(seen, [['/mcp', 200], ['/mcp', 400], ['/mcp', 405]])
})

t.test('swagger lists the path as given, with the methods that the legs serve', async (t) => {
  for (const [options, listed, url] of [
    [{}, '/mcp', '/mcp'],
    [{ path: '/t/:tenant/mcp' }, '/t/{tenant}/mcp', '/t/a/mcp'],
    [{ prefix: '/api', path: '/:tenant' }, '/api/{tenant}', '/api/a']
  ]) {
    for (const format of [{ openapi: {} }, { swagger: {} }]) {
      const app = await endpoint(options, Fastify().register(swagger, format))
      await app.ready()
      const { paths } = app.swagger()
      t.strictSame(Object.keys(paths), [listed])
      t.strictSame(Object.keys(paths[listed]).sort(), ['delete', 'get', 'post'])
      for (const served of [url, `${url}/`]) t.equal((await inject(app, modern('a'), served)).statusCode, 200)
    }
  }
})

t.test('routeOptions hides the endpoint from swagger', async (t) => {
  const app = await endpoint({ routeOptions: { schema: { hide: true } } }, Fastify().register(swagger))
  await app.ready()
  t.strictSame(app.swagger().paths, {})
})
