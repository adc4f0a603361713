// The real OpenTelemetry SDK, with everything kept in memory.
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { instrument } from 'fastify-mcp-era/otel'
import { send, until } from '../support/http.js'
import { handshake, modern } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

export const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736'
export const PARENT = '00f067aa0ba902b7'
export const traceparent = `00-${TRACE}-${PARENT}-01`
export const NETWORK = { 'network.transport': 'tcp', 'network.protocol.name': 'http', 'network.protocol.version': '1.1' }

export const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()

export const spansOf = (scope) => exporter.getFinishedSpans().filter(({ instrumentationScope }) => instrumentationScope.name === scope)
export const spanOfCall = (id) => until(() => spansOf('fastify-mcp-era').find(({ attributes }) => attributes['jsonrpc.request.id'] === String(id)))

class OnDemandReader extends MetricReader {
  async onForceFlush () {}
  async onShutdown () {}
}

export function newMeters () {
  const reader = new OnDemandReader()
  const metric = async (kind) => (await reader.collect()).resourceMetrics.scopeMetrics
    .flatMap(({ metrics }) => metrics).find(({ descriptor }) => descriptor.name === `mcp.server.${kind}.duration`)
  const series = async (kind) => (await metric(kind))?.dataPoints.map(({ attributes }) => attributes) ?? []
  return { meterProvider: new MeterProvider({ readers: [reader] }), metric, series }
}

let lastId = 100

/** An instrumented server. `call` makes a request in the era, and gives the answer with its span. */
export async function traced (t, kind, era, { options, app, create = KINDS[kind] } = {}) {
  exporter.reset()
  const probe = newProbe()
  const meters = newMeters()
  const server = create(probe, {})
  instrument(server, { meterProvider: meters.meterProvider, ...options })
  const served = await serveLegs(t, server, { app })
  const headers = era === 'handshake' ? await shakeHands(served.url) : undefined
  const request = (method, params, id = ++lastId) => (era === 'modern' ? modern : handshake)(method, params, { id, headers })
  const call = async (method, params) => {
    const sent = request(method, params)
    return { answer: await send(served.url, sent), span: await spanOfCall(sent.body.id) }
  }
  return { ...served, ...meters, server, probe, headers, request, call }
}
