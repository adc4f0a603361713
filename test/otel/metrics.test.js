// Runs alone, because OpenTelemetry's providers are global.
import { McpServer, Server } from '@modelcontextprotocol/server'
import { metrics } from '@opentelemetry/api'
import t from 'tap'
import { instrument } from 'fastify-mcp-era/otel'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { Durations } from '../../dist/plugin/otel/durations.js'
import { KnownNames } from '../../dist/plugin/otel/known-names.js'
import { send, until } from '../support/http.js'
import { initialize, LATEST_HANDSHAKE, MODERN, modern, rpc, text } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'
import { NETWORK, newMeters, traced } from './telemetry.js'

const info = { name: 'test', version: '1' }
const TOOL = { 'mcp.method.name': 'tools/call', 'gen_ai.operation.name': 'execute_tool' }

for (const kind of ['sdk', 'typed']) {
  for (const era of ['modern', 'handshake']) {
    t.test(`${kind}, ${era}: calls are measured, and invented names add no series`, async (t) => {
      const { call, series, metric } = await traced(t, kind, era)
      for (const n of [1, 2, 3]) {
        await call('tools/call', { name: 'add', arguments: { a: n, b: n } })
        await call('tools/call', { name: 'fail' })
        await call('tools/call', { name: `invented-${n}` })
        await call(`invented/${n}`)
        await call('resources/read', { uri: 'test://refused' })
      }
      const common = { ...NETWORK, 'mcp.protocol.version': era === 'modern' ? MODERN : LATEST_HANDSHAKE }
      t.strictSame((await series('operation')).filter((one) => one['mcp.method.name'] !== 'initialize'), [
        { ...common, ...TOOL, 'gen_ai.tool.name': 'add' },
        { ...common, ...TOOL, 'gen_ai.tool.name': 'fail', 'error.type': 'tool_error' },
        { ...common, ...TOOL, 'rpc.response.status_code': '-32602' },
        { ...common, 'mcp.method.name': '_OTHER', 'rpc.response.status_code': '-32601' },
        { ...common, 'mcp.method.name': 'resources/read', 'rpc.response.status_code': '_OTHER', 'error.type': '_OTHER' }
      ])
      const { descriptor, dataPoints } = await metric('operation')
      const { count, buckets } = dataPoints.at(-1).value
      t.strictSame([descriptor.unit, count, buckets.boundaries.at(-1)], ['s', 3, 300])
    })
  }
}

t.test('a session is measured when it ends', async (t) => {
  const { url, headers, series } = await traced(t, 'sdk', 'handshake')
  t.strictSame(await series('session'), [])
  await send(url, { method: 'DELETE', headers })
  await until(async () => (await series('session')).length)
  t.strictSame(await series('session'), [{ ...NETWORK, 'mcp.protocol.version': LATEST_HANDSHAKE }])
})

t.test('an invented revision is no attribute of a metric', async (t) => {
  const { url, series } = await traced(t, 'sdk', 'modern')
  await send(url, { body: initialize('2031-01-01') })
  await send(url, { body: rpc('initialize', { protocolVersion: '2032-01-01' }) })
  await until(async () => (await series('operation')).length === 2)
  t.notMatch(JSON.stringify(await series('operation')), /203\d-/)
})

t.test('a revision that only the app serves is _OTHER', async (t) => {
  const { meterProvider, series } = newMeters()
  const server = KINDS.typed(newProbe())
  instrument(server, { meterProvider })
  const { url } = await serveLegs(t, server, { versions: { modern: ['2031-01-01'] } })
  await send(url, modern('tools/list', {}, { claim: '2031-01-01' }))
  t.equal((await until(async () => (await series('operation'))[0]))['mcp.protocol.version'], '_OTHER')
})

t.test('a prompt and a method of the server\'s own are named', async (t) => {
  const prompts = () => sdkServer(() => {
    const server = new McpServer(info)
    server.registerPrompt('greet', {}, () => ({ messages: [] }))
    return server
  })
  const sdk = await traced(t, 'sdk', 'modern', { create: prompts })
  t.equal((await sdk.call('prompts/get', { name: 'greet' })).span.name, 'prompts/get greet')
  t.equal((await sdk.series('operation'))[0]['gen_ai.prompt.name'], 'greet')
  const typed = await traced(t, 'typed', 'modern', { create: (probe) => KINDS.typed(probe).method('acme/sync', {}, () => ({})) })
  t.equal((await typed.call('acme/sync')).span.name, 'acme/sync')
})

t.test('a server that answers any name with isError adds 100 series, and keeps its real tools', async (t) => {
  const create = () => sdkServer(() => {
    const server = new Server(info, { capabilities: { tools: {} } })
    server.setRequestHandler('tools/call', ({ params }) => ({ ...text(''), isError: params.name !== 'real' }))
    return server
  })
  const { call, series } = await traced(t, 'sdk', 'handshake', { create })
  for (let n = 0; n < 110; n++) await call('tools/call', { name: `invented-${n}` })
  await call('tools/call', { name: 'real' })
  const names = (await series('operation')).map((one) => one['gen_ai.tool.name']).filter(Boolean)
  t.strictSame([names.length, names.at(-1)], [101, 'real'])
})

t.test('names that succeed are bounded in number and length', async (t) => {
  const names = new KnownNames()
  const isKept = (name) => {
    const call = { method: 'tools/call', name, outcome: 'ok' }
    names.learn(call)
    return names.of(call).target === name
  }
  t.equal(isKept('x'.repeat(300)), false)
  t.equal(Array.from({ length: 1100 }, (_, n) => String(n)).filter(isKept).length, 1000)
  t.equal(names.of({ method: 'tools/call 1' }).method, '_OTHER')
})

t.test('sessions that never end here are forgotten, oldest first', async (t) => {
  const { meterProvider, metric } = newMeters()
  const durations = new Durations(meterProvider)
  for (let n = 0; n <= 100_000; n++) durations.startSession(String(n))
  for (const id of ['0', '1', '1']) durations.endSession(id)
  t.equal((await metric('session')).dataPoints[0].value.count, 1)
})

t.test('a global meter provider may be registered late', async (t) => {
  const { call } = await traced(t, 'typed', 'modern', { options: { meterProvider: undefined } })
  await call('tools/list')
  const { meterProvider, series } = newMeters()
  metrics.setGlobalMeterProvider(meterProvider)
  await call('tools/list')
  t.equal((await series('operation')).length, 1)
})
