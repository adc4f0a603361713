import { McpServer } from '@modelcontextprotocol/server'
import type { FastifyRequest } from 'fastify'
import { expect, test } from 'tstyche'
import { sdkServer } from '../plugin/backends/sdk/index.js'
import { typedServer, type TypedServer } from '../plugin/backends/typed/index.js'
import type { CallOutcome, Middleware, ServerStats, SessionEndReason } from './server.js'

const info = { name: 'test', version: '1' }
const sdk = sdkServer(() => new McpServer(info), { tenant: async ({ hostname }) => hostname })

test('a hook gets the argument of its name', () => {
  sdk.addHook('preCall', (call) => {
    expect(call.request).type.toBe<FastifyRequest>()
    expect(call).type.not.toHaveProperty('outcome')
  })
  sdk.addHook('onCallEnd', ({ outcome }) => expect(outcome).type.toBe<CallOutcome>())
  sdk.addHook('onSessionStart', (session) => expect(session).type.not.toHaveProperty('reason'))
  sdk.addHook('onSessionEnd', ({ reason }) => expect(reason).type.toBe<SessionEndReason>())
  expect(sdk.addHook).type.not.toBeCallableWith('onRequest', () => {})
  expect(typedServer(info).addHook('preCall', () => {})).type.toBe<TypedServer>()
})

test('a middleware gets the call, and must return a result', () => {
  expect(sdk.use).type.toBeCallableWith(((call, next) => next({ ...call.params })) as Middleware)
  sdk.use(async (call, next) => {
    expect(call.name).type.toBe<string | undefined>()
    return next()
  })
  expect(sdk.use).type.not.toBeCallableWith(async () => {})
  expect(typedServer(info).use((_call, next) => next())).type.toBe<TypedServer>()
})

test('a tenant is a string in an object', () => {
  expect(sdk.notify.resourceUpdated).type.toBeCallableWith('a://b', { tenant: 'x' })
  expect(sdk.notify.toolsChanged).type.not.toBeCallableWith('x')
  expect(sdk.notify.toolsChanged).type.not.toBeCallableWith({ tenant: undefined })
  expect(typedServer).type.not.toBeCallableWith(info, { tenant: 'x' })
  expect(sdk.endSessions('a', { tenant: 'x' })).type.toBe<Promise<void>>()
  expect(sdk.stats()).type.toBe<ServerStats>()
})
