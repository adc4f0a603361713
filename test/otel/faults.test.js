// Runs alone, because OpenTelemetry's providers are global.
import { context, propagation, trace } from '@opentelemetry/api'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import t from 'tap'
import { instrument } from 'fastify-mcp-era/otel'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { send, until } from '../support/http.js'
import { handshake, modern, text } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'
import { traced } from './telemetry.js'

const ADD = { name: 'add', arguments: { a: 2, b: 3 } }
const broken = () => { throw new Error('broken telemetry') }
const failingIn = (name) => new NodeTracerProvider({ spanProcessors: [{ onStart () {}, onEnd () {}, [name]: broken }] })

t.test('wrong arguments stop the boot', async (t) => {
  const server = KINDS.typed(newProbe())
  t.throws(() => instrument(server.legs), /what sdkServer or typedServer returns/)
  t.throws(() => instrument(server, { record: true }), /no option "record"/)
  t.throws(() => instrument(server, { recordResults: 1 }), /true or false/)
  t.throws(() => instrument(server, { meterProvider: {} }), /getMeter/)
  instrument(server)
  t.throws(() => instrument(server), /already instrumented/)
})

t.test('an error of the call itself passes through, and the call runs once', async (t) => {
  let runs = 0
  const server = KINDS.typed(newProbe()).method('test/fail', {}, () => { throw new JsonRpcError(4001, `run ${++runs}`) })
  instrument(server)
  const { url } = await serveLegs(t, server)
  t.strictSame((await send(url, modern('test/fail'))).last.error, { code: 4001, message: 'run 1' })
})

for (const [fault, options] of Object.entries({
  'a span processor, at the start': { tracerProvider: failingIn('onStart') },
  'a span processor, at the end': { tracerProvider: failingIn('onEnd') },
  'a meter provider': { meterProvider: { getMeter: broken } }
})) {
  t.test(`a throw in ${fault} is logged, and fails no call`, async (t) => {
    const { url, app, request } = await traced(t, 'sdk', 'handshake', { options })
    t.strictSame((await send(url, request('tools/call', ADD))).last.result, text(5))
    await until(() => app.lines.some(({ err }) => err?.message === 'broken telemetry'))
  })
}

t.test('a throw in a propagator fails no call', async (t) => {
  propagation.disable()
  propagation.setGlobalPropagator({ extract: broken, inject: broken, fields: () => [] })
  const { url, request, series } = await traced(t, 'sdk', 'handshake')
  t.strictSame((await send(url, request('tools/call', ADD))).last.result, text(5))
  await until(async () => (await series('operation')).length === 2)
})

t.test('with no OpenTelemetry SDK, calls are served unchanged', async (t) => {
  for (const api of [propagation, trace, context]) api.disable()
  const server = KINDS.sdk(newProbe())
  instrument(server)
  const seen = []
  server.addHook('preCall', ({ params }) => { seen.push(params) })
  const { url } = await serveLegs(t, server)
  const { last } = await send(url, handshake('tools/call', ADD, { headers: await shakeHands(url) }))
  t.strictSame([last.result, seen.at(-1)], [text(5), ADD])
})
