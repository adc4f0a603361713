import { McpServer, type ServerContext } from '@modelcontextprotocol/server'
import { Type } from '@sinclair/typebox'
import Fastify, { type FastifyRequest } from 'fastify'
import { Redis } from 'ioredis'
import { expect, test } from 'tstyche'
import mcpEra from '../plugin/index.js'
import { redisCluster } from '../plugin/cluster/index.js'
import { fastifyRequest, sdkServer, type SdkServerOptions } from '../plugin/backends/sdk/index.js'
import { type ToolResult, typedServer } from '../plugin/backends/typed/index.js'

const info = { name: 'test', version: '1' }
const numbers = Type.Object({ a: Type.Number(), b: Type.Optional(Type.String()) })

test('a tool and a method infer their input', () => {
  const server = typedServer(info)
    .tool('a', { input: numbers, output: numbers }, (args) => {
      expect(args).type.toBe<{ a: number, b?: string }>()
      return { structuredContent: args }
    })
    .tool('b', { input: { type: 'object', properties: {} } }, async (args) => {
      expect(args).type.toBe<Record<string, unknown>>()
      return { content: [{ type: 'text', text: 'b' }] }
    })
    .method('c', { params: numbers }, ({ a }, { signal }) => {
      expect(a).type.toBe<number>()
      expect(signal).type.toBe<AbortSignal>()
    })
  Fastify().register(mcpEra, server.legs)
})

test('a result must fit the output schema', () => {
  expect({ structuredContent: { a: '1' } }).type.not.toBeAssignableTo<ToolResult<typeof numbers>>()
  expect({ content: [] }).type.not.toBeAssignableTo<ToolResult<typeof numbers>>()
  expect({ content: [], isError: true as const })
    .type.toBeAssignableTo<ToolResult<typeof numbers>>()
  expect({ text: 'a' }).type.not.toBeAssignableTo<ToolResult>()
})

test('both kinds of server take keepAlive and exposeErrors', () => {
  const factory = (): McpServer => new McpServer(info)
  expect(typedServer).type.toBeCallableWith(info, { keepAlive: 5000, exposeErrors: true })
  expect(typedServer).type.not.toBeCallableWith(info, { keepAlive: '5s' })
  expect(typedServer).type.not.toBeCallableWith(info, { keepAlive: false })
  expect(typedServer).type.not.toBeCallableWith(info, { exposeErrors: 'yes' })
  expect(sdkServer).type.toBeCallableWith(factory, { keepAlive: 5000, exposeErrors: true })
  expect(sdkServer).type.not.toBeCallableWith(factory, { keepAlive: '5s' })
  expect(sdkServer).type.not.toBeCallableWith(factory, { keepAlive: false })
  expect(sdkServer).type.not.toBeCallableWith(factory, { exposeErrors: 'yes' })
})

test('the legs of an SDK server', () => {
  sdkServer(({ request }) => {
    expect(request).type.toBe<FastifyRequest>()
    return new McpServer(info)
  }, { cluster: redisCluster(new Redis()), sessions: { owner: ({ ip }) => ip } })
  expect(fastifyRequest({} as ServerContext)).type.toBe<FastifyRequest | undefined>()
  expect(sdkServer).type.not.toBeCallableWith(new McpServer(info))
  expect({ cluster: new Redis() }).type.not.toBeAssignableTo<SdkServerOptions>()
})
