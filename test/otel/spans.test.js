// Runs alone, because OpenTelemetry's providers are global.
import { createHash } from 'node:crypto'
import FastifyOtel from '@fastify/otel'
import { McpServer } from '@modelcontextprotocol/server'
import { propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import Fastify from 'fastify'
import t from 'tap'
import { instrument } from 'fastify-mcp-era/otel'
import { redisCluster } from 'fastify-mcp-era/redis'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { open, send, sleep, start, until } from '../support/http.js'
import { handshake, initialize, LATEST_HANDSHAKE, MODERN, rpc, text, VERSION } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'
import { exporter, NETWORK, PARENT, spanOfCall, spansOf, TRACE, traced, traceparent } from './telemetry.js'

const hashed = (id) => createHash('sha256').update(id).digest('base64url')
const ADD = { name: 'add', arguments: { a: 2, b: 3 } }
const idOf = (span) => span.spanContext().spanId
const failure = ({ status, attributes }) => [status.code === SpanStatusCode.ERROR, attributes['error.type'], attributes['rpc.response.status_code']]

async function workInSpan () {
  await sleep(1)
  trace.getTracer('tool').startSpan('work').end()
  return text(propagation.getActiveBaggage()?.getEntry('user')?.value)
}

for (const kind of Object.keys(KINDS)) {
  for (const era of ['modern', 'handshake']) {
    t.test(`${kind}, ${era}: a span lies between the client's and the handler's`, async (t) => {
      const { call, probe, headers } = await traced(t, kind, era)
      probe.run = workInSpan
      const { answer, span } = await call('tools/call', { name: 'run', arguments: { secret: 1 }, _meta: { traceparent, baggage: 'user=ann' } })
      t.equal(answer.last.result.content[0].text, 'ann')
      t.strictSame([span.name, span.kind, span.status.code, span.links], ['tools/call run', SpanKind.SERVER, SpanStatusCode.UNSET, []])
      t.strictSame([span.spanContext().traceId, span.parentSpanContext.spanId], [TRACE, PARENT])
      const { 'client.port': port, ...attributes } = span.attributes
      t.type(port, 'number')
      t.strictSame(attributes, {
        ...NETWORK,
        ...(headers?.['mcp-session-id'] && { 'mcp.session.id': hashed(headers['mcp-session-id']) }),
        'mcp.method.name': 'tools/call',
        'mcp.protocol.version': era === 'modern' ? MODERN : LATEST_HANDSHAKE,
        'gen_ai.tool.name': 'run',
        'gen_ai.operation.name': 'execute_tool',
        'jsonrpc.request.id': String(answer.last.id),
        'client.address': '127.0.0.1'
      })
      const second = await call('tools/call', { name: 'run', _meta: { traceparent: 5, baggage: {} } })
      t.equal(second.span.parentSpanContext, undefined)
      t.strictSame(spansOf('tool').map(({ parentSpanContext }) => parentSpanContext.spanId), [idOf(span), idOf(second.span)])
    })

    t.test(`${kind}, ${era}: failures`, async (t) => {
      const { call, server } = await traced(t, kind, era)
      server.addHook('preCall', ({ name }) => {
        if (name === 'limited') throw Object.assign(new Error('Slow down'), { statusCode: 429 })
      })
      for (const [method, params, name, expected, thrown] of [
        ['tools/call', { name: 'fail' }, 'tools/call fail', [true, 'tool_error', undefined], 'secret'],
        ['tools/call', { name: 'invented' }, 'tools/call', [false, undefined, '-32602']],
        ['tools/call', { name: 'limited' }, 'tools/call', [true, 'refused', undefined]],
        ['invented', {}, '_OTHER', [false, undefined, '-32601']],
        ['resources/read', { uri: 'test://broken' }, 'resources/read', [true, '-32603', '-32603'], 'secret'],
        ['resources/read', { uri: 'test://refused' }, 'resources/read', [true, '4001', '4001']]
      ]) {
        const { span, answer } = await call(method, params)
        t.strictSame([span.name, failure(span), span.events[0]?.attributes['exception.message']], [name, expected, thrown])
        t.equal(span.attributes['mcp.resource.uri'], params.uri)
        if (params.uri) t.equal(span.status.message, answer.last.error.message)
      }
    })

    t.test(`${kind}, ${era}: beside @fastify/otel, the HTTP span is the link or the parent`, async (t) => {
      const { call, probe } = await traced(t, kind, era, { app: Fastify().register(new FastifyOtel().plugin()) })
      probe.run = workInSpan
      const linked = (await call('tools/call', { name: 'run', _meta: { traceparent } })).span
      const child = (await call('tools/call', ADD)).span
      t.strictSame([linked.parentSpanContext.spanId, linked.links.length, child.links], [PARENT, 1, []])
      t.equal(spansOf('tool')[0].parentSpanContext.spanId, idOf(linked))
      for (const { spanId } of [linked.links[0].context, child.parentSpanContext]) {
        await until(() => spansOf('@fastify/otel').map(idOf).includes(spanId))
      }
    })
  }
}

t.test('arguments and results are recorded on request, and cut', async (t) => {
  const { call } = await traced(t, 'typed', 'handshake', { options: { recordArguments: true, recordResults: true } })
  const content = async (method, params) => {
    const { attributes } = (await call(method, params)).span
    return [attributes['gen_ai.tool.call.arguments'], attributes['gen_ai.tool.call.result']]
  }
  t.strictSame((await content('tools/call', ADD)).map((json) => JSON.parse(json)), [ADD.arguments, text(5)])
  t.strictSame(await content('tools/call', { name: 'fail' }), [undefined, undefined])
  t.strictSame(await content('tools/list', { arguments: {} }), [undefined, undefined])
  t.equal((await content('tools/call', { name: 'fail', arguments: { a: 'x'.repeat(100_000) } }))[0].length, 64 * 1024 + 1)
})

t.test('initialize, a batch, a lost session and a malformed _meta', async (t) => {
  const { url, headers, probe } = await traced(t, 'sdk', 'handshake')
  t.has((await spanOfCall(0)).attributes, { 'mcp.session.id': hashed(headers['mcp-session-id']), 'mcp.protocol.version': LATEST_HANDSHAKE })

  probe.run = workInSpan
  await send(url, { headers: { ...headers, [VERSION]: '2025-03-26' }, body: [rpc('tools/call', { name: 'run' }, 1), rpc('tools/call', { name: 'run' }, 2), rpc('ping', undefined, 3)] })
  t.strictSame(spansOf('tool').map(({ parentSpanContext }) => parentSpanContext.spanId), [idOf(await spanOfCall(1)), idOf(await spanOfCall(2))])
  t.equal((await spanOfCall(3)).name, 'ping')

  const lost = await send(url, handshake('ping', {}, { id: 4, headers: { 'mcp-session-id': crypto.randomUUID() } }))
  t.strictSame(failure(await spanOfCall(4)), [false, undefined, String(lost.last.error.code)])
  t.equal((await send(url, handshake('ping', { _meta: 5 }, { headers }))).status, 400)
  await send(url, { body: { ...initialize(5), id: 5 } })
  t.strictSame(failure(await spanOfCall(5)), [false, undefined, '-32602'])
})

t.test('a client that leaves cancels a call, but ends a listen stream normally', async (t) => {
  const { url, request, probe, call } = await traced(t, 'sdk', 'modern')
  const waiting = start(url, request('tools/call', { name: 'wait' }, 1))
  await until(() => probe.waiting)
  waiting.drop()
  t.strictSame(failure(await spanOfCall(1)), [true, 'cancelled', undefined])
  const stream = await open(url, request('subscriptions/listen', { notifications: { toolsListChanged: true } }, 2))
  stream.drop()
  t.strictSame(failure(await spanOfCall(2)), [false, undefined, undefined])
  const { span } = await call('tools/call', { name: 'ask', _meta: { 'io.modelcontextprotocol/clientCapabilities': { elicitation: {} } } })
  t.strictSame([span.name, span.status.code], ['tools/call ask', SpanStatusCode.UNSET])
})

t.test('behind a trusted proxy, the address is the client\'s and there is no port', async (t) => {
  const { url, request } = await traced(t, 'typed', 'modern', { app: Fastify({ trustProxy: true }) })
  const { headers, body } = request('tools/list', {}, 1)
  await send(url, { headers: { ...headers, 'x-forwarded-for': '192.0.2.1' }, body })
  const { attributes } = await spanOfCall(1)
  t.strictSame([attributes['client.address'], attributes['client.port']], ['192.0.2.1', undefined])
})

t.test('the SDK\'s own openTelemetry option makes a second span', async (t) => {
  for (const openTelemetry of [undefined, true]) {
    const create = () => sdkServer(() => new McpServer({ name: 'test', version: '1' }, { openTelemetry, capabilities: { tools: {} } }))
    await (await traced(t, 'sdk', 'modern', { create })).call('tools/list')
    await until(() => exporter.getFinishedSpans().length >= (openTelemetry ? 2 : 1))
    t.equal(spansOf('@modelcontextprotocol/server').length, openTelemetry ? 1 : 0)
  }
})

t.test('a relayed call has one span, which is the parent on its session\'s home', needs('redis-server'), async (t) => {
  exporter.reset()
  const redis = await startRedis(t)
  const [home, other] = await Promise.all([{ ...newProbe(), run: workInSpan }, { ...newProbe(), run: workInSpan }].map(async (probe) => {
    const server = KINDS.sdk(probe, { cluster: redisCluster(redis.client) })
    instrument(server)
    return { probe, ...await serveLegs(t, server) }
  }))
  const headers = await shakeHands(home.url)
  const call = (id, method, params) => send(other.url, handshake(method, params, { id, headers }))
  const { last } = await call(1, 'tools/call', { name: 'run', _meta: { traceparent, baggage: 'user=ann' } })
  t.strictSame([last.result, other.probe.built], [text('ann'), 1], 'the one server is from the boot, for its name')
  await call(2, 'tools/call', { name: 'run' })
  await call(3, 'resources/read', { uri: 'test://refused' })
  t.strictSame(failure(await spanOfCall(3)), [true, '4001', '4001'])

  await home.app.close()
  await until(async () => (await call(4, 'ping')).status === 200)
  await call(5, 'tools/call', { name: 'run' })
  const calls = await Promise.all([1, 2, 5].map(spanOfCall))
  t.strictSame(spansOf('tool').map(({ parentSpanContext }) => parentSpanContext.spanId), calls.map(idOf))
  t.equal(spansOf('fastify-mcp-era').filter(({ name }) => name === 'tools/call run').length, 3)
  await other.app.close()
})

t.test('a session with an owner is named by its own id', async (t) => {
  const create = (probe) => KINDS.typed(probe, { sessions: { owner: () => 'ann' } })
  const { call, headers } = await traced(t, 'typed', 'handshake', { create })
  t.strictSame((await call('ping')).span.attributes['mcp.session.id'], headers['mcp-session-id'])
})

for (const era of ['modern', 'handshake']) {
  t.test(`${era}: a middleware's span is the child of the call's, and the parent of the handler's`, async (t) => {
    const { call, server, probe } = await traced(t, 'sdk', era)
    server.use((_call, next) => trace.getTracer('middleware').startActiveSpan('around', (span) => next().finally(() => span.end())))
    probe.run = () => text(trace.getActiveSpan().spanContext().spanId)
    const { answer, span } = await call('tools/call', { name: 'run' })
    const [around] = spansOf('middleware')
    t.strictSame([around.parentSpanContext.spanId, answer.last.result.content[0].text], [idOf(span), idOf(around)])
  })
}
