import { Type } from '@sinclair/typebox'
import { expect, test } from 'tstyche'
import {
  type ResourceResult, type ToolResult, type TypedServer, typedServer, type UriVariables
} from '../plugin/backends/typed/index.js'

const server = typedServer({ name: 'test', version: '1' }, { pageSize: 5, fillDefaults: true })
const ok = (): string => 'ok'

test('variables are inferred from a template', () => {
  server.resource('repo://{owner}/{+path}{?ref,tag*}', {}, (variables, { uri }) => {
    expect(variables).type.toBe<{ owner: string, path: string, ref?: string, tag?: string[] }>()
    return uri
  })
  expect<UriVariables<'a://{a,b}{/all*}{.ext}'>>()
    .type.toBe<{ a: string, b: string, all: string[], ext: string }>()
  expect<keyof UriVariables<'a://fixed'>>().type.toBe<never>()
  expect<UriVariables<string>>().type.toBe<Record<string, string | string[] | undefined>>()
})

test('only a template lists and completes, and only its own variables', () => {
  server.resource('a://{id}', {
    list: async ({ era }) => [{ uri: `a://${era}` }],
    complete: { id: (prefix, context) => [prefix, context.arguments.other ?? ''] }
  }, async () => Buffer.from('a'))
  expect(server.resource).type.not.toBeCallableWith('a://{id}', { complete: { b: () => [] } }, ok)
  expect(server.resource).type.not.toBeCallableWith('a://fixed', { list: () => [] }, ok)
  expect<null>().type.not.toBeAssignableTo<ResourceResult>()
})

test('the arguments of a prompt are inferred', () => {
  const input = Type.Object({ id: Type.String(), tone: Type.Optional(Type.Literal('dry')) })
  const chained = server.prompt('a', { input, complete: { tone: (typed) => [typed] } }, (args) => {
    expect(args).type.toBe<{ id: string, tone?: 'dry' }>()
    return { messages: [{ role: 'user', content: { type: 'text', text: args.id } }] }
  })
  expect(chained).type.toBe<TypedServer>()
  expect(server.prompt).type.not.toBeCallableWith('a', { input, complete: { b: () => [] } }, ok)
  expect(server.prompt).type.not.toBeCallableWith('a', {}, () => undefined)
})

test('a tool takes access fields, and returns a string unless it has an output', () => {
  server.tool('a', { visible: async ({ request }) => request.ip === '', scopes: ['a'] }, ok)
  server.addHook('preCall', ({ config }) => expect(config?.cost).type.toBe<unknown>())
  expect<string>().type.not.toBeAssignableTo<ToolResult<{ type: 'object' }>>()
  expect(server.tool).type.not.toBeCallableWith('a', { visible: () => 'yes' }, ok)
})
