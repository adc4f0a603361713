// Prints a span for each call, and the duration metrics once a minute.
import { metrics, trace } from '@opentelemetry/api'
import { ConsoleMetricExporter, MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics'
import { ConsoleSpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { instrument } from 'fastify-mcp-era/otel'
import { typedServer } from 'fastify-mcp-era/typed'
import { listen, suggestCalls } from './listen.js'

new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new ConsoleSpanExporter())] }).register()
const meterProvider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter: new ConsoleMetricExporter() })] })
metrics.setGlobalMeterProvider(meterProvider)

const server = typedServer({ name: 'calc', version: '1.0.0' })
instrument(server)

server.tool('add', { input: Type.Object({ a: Type.Number(), b: Type.Number() }) }, ({ a, b }) => {
  // This span is a child of "tools/call add".
  const span = trace.getTracer('calc').startSpan('sum')
  const text = String(a + b)
  span.end()
  return { content: [{ type: 'text', text }] }
})

const app = Fastify()
await app.register(mcpEra, server.legs)

app.addHook('onClose', () => meterProvider.shutdown())
suggestCalls(await listen(app))
