import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { CallToolRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import type { FastifyRequest } from 'fastify'
import { expect, test } from 'tstyche'
import { fastifyRequest, sdkServer } from '../plugin/backends/sdk/index.js'

const info = { name: 'test', version: '1' }

test('a factory may return anything with connect', () => {
  expect(sdkServer).type.toBeCallableWith(() => new McpServer(info))
  expect(sdkServer).type.toBeCallableWith(async () => new Server(info))
  expect(sdkServer).type.toBeCallableWith(() => ({ connect: (_transport: Transport) => {} }))
  expect(sdkServer).type.toBeCallableWith(() => ({ connect: async (_transport: { own: 1 }) => {} }))
  expect(sdkServer).type.not.toBeCallableWith(() => ({ server: new McpServer(info) }))
  expect(sdkServer).type.not.toBeCallableWith(() => ({ connect: true }))
  expect(sdkServer).type.not.toBeCallableWith(() => {})
})

test('shared has three values', () => {
  const factory = (): McpServer => new McpServer(info)
  expect(sdkServer).type.toBeCallableWith(factory, { shared: true })
  expect(sdkServer).type.toBeCallableWith(factory, { shared: false })
  expect(sdkServer).type.toBeCallableWith(factory, { shared: 'owner' })
  expect(sdkServer).type.not.toBeCallableWith(factory, { shared: 'tenant' })
})

test('fastifyRequest takes what a handler of SDK 1.x is given', () => {
  new McpServer(info).registerTool('a', {}, (extra) => {
    expect(fastifyRequest(extra)).type.toBe<FastifyRequest | undefined>()
    return { content: [] }
  })
  new Server(info).setRequestHandler(CallToolRequestSchema, (request, extra) => {
    expect(fastifyRequest).type.toBeCallableWith(extra)
    expect(fastifyRequest).type.not.toBeCallableWith(request)
    return { content: [] }
  })
})
