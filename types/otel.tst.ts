import { McpServer } from '@modelcontextprotocol/server'
import { MeterProvider } from '@opentelemetry/sdk-metrics'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import { expect, test } from 'tstyche'
import { instrument } from '../plugin/otel/index.js'
import { sdkServer } from '../plugin/backends/sdk/index.js'
import { typedServer } from '../plugin/backends/typed/index.js'

const info = { name: 'test', version: '1' }
const typed = typedServer(info)

test('instrument takes either kind of server, and nothing else', () => {
  expect(instrument).type.toBeCallableWith(typed)
  expect(instrument).type.toBeCallableWith(sdkServer(() => new McpServer(info)))
  expect(instrument).type.not.toBeCallableWith(new McpServer(info))
  expect(instrument).type.not.toBeCallableWith(typed.legs)
})

test('its options', () => {
  expect(instrument).type.toBeCallableWith(typed, {
    recordArguments: true,
    recordResults: false,
    tracerProvider: new NodeTracerProvider(),
    meterProvider: new MeterProvider()
  })
  expect(instrument).type.not.toBeCallableWith(typed, { recordArguments: 'yes' })
  expect(instrument).type.not.toBeCallableWith(typed, { tracerProvider: new MeterProvider() })
})
