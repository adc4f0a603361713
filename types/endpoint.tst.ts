import { Type } from '@sinclair/typebox'
import Fastify, {
  type FastifyInstance, type FastifyPluginAsync, type FastifyPluginCallback
} from 'fastify'
import { expect, test } from 'tstyche'
import mcpEra, {
  classify, type Era, JsonRpcRequest, type Leg, type McpEraOptions, type Refusal
} from '../plugin/index.js'

test('a leg infers a TypeBox body, and takes plain JSON Schema', () => {
  Fastify().register(mcpEra, {
    modern: async (leg, { versions }) => {
      expect(versions.modern).type.toBe<readonly string[]>()
      const schema = { body: Type.Object({ id: JsonRpcRequest.properties.id }) }
      leg.post('/', { schema }, ({ body }) => {
        expect(body).type.toBe<{ id: string | number }>()
      })
    },
    handshake: (leg, _options, done) => {
      leg.post('/', { schema: { body: { type: 'object' } } }, ({ body }) => {
        expect(body).type.toBe<unknown>()
      })
      done()
    }
  })
})

test('any Fastify plugin is a leg', () => {
  expect<FastifyPluginAsync>().type.toBeAssignableTo<Leg>()
  expect<FastifyPluginCallback>().type.toBeAssignableTo<Leg>()
  expect<(app: FastifyInstance) => Promise<void>>().type.toBeAssignableTo<Leg>()
})

test('an HTTP/2 app takes the plugin', () => {
  const app = Fastify({ http2: true })
  expect(app.register(mcpEra, { modern: async () => {} })).type.not.toRaiseError()
})

test('requests are decorated', () => {
  Fastify().get('/', (request) => {
    expect(request.mcpEra).type.toBe<Era | null>()
    expect(request.mcpVersion).type.toBe<string | null>()
    expect(request.mcpRawBody).type.toBe<Buffer | null>()
    expect(request.mcpRefusal).type.toBe<string | null>()
  })
})

test('wrong options do not compile', () => {
  expect({ bodyLimit: '4mb' }).type.not.toBeAssignableTo<McpEraOptions>()
  expect({ allowedOrigins: async () => true }).type.not.toBeAssignableTo<McpEraOptions>()
})

test('a verdict narrows by its era', () => {
  const verdict = classify('POST', null, new Headers())
  if (verdict.era === null) expect(verdict.rejection).type.toBe<Refusal>()
  else expect(verdict).type.not.toHaveProperty('rejection')
})
