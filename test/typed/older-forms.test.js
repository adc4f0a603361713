import { Type } from '@sinclair/typebox'
import t from 'tap'
import { newServer, serve } from '../support/catalog.js'
import { open, send, until } from '../support/http.js'
import { initialize, notification, rpc, VERSION } from '../support/messages.js'

const Colour = Type.Union([Type.Literal('red', { title: 'Red' }), Type.Literal('blue')])

/** Has a tool ask a client of this revision. Gives the form that it saw, and the call's response. */
async function ask (t, revision, form, content) {
  const server = newServer({ sessions: {}, exposeErrors: true }).tool('a', {}, async (_args, { elicit }) => JSON.stringify((await elicit('Which?', form)).content))
  const { url } = await serve(t, server)
  const begun = await send(url, { body: initialize(revision, { elicitation: { form: {}, url: {} } }) })
  const headers = { [VERSION]: revision, 'mcp-session-id': begun.headers['mcp-session-id'] }
  await send(url, { headers, body: notification('notifications/initialized') })
  const request = { headers, body: rpc('tools/call', { name: 'a' }) }
  if (content === undefined) return (await send(url, request)).last
  const stream = await open(url, request)
  const { id, params } = await until(() => stream.messages[0])
  await send(url, { headers, body: { jsonrpc: '2.0', id, result: { action: 'accept', content } } })
  const response = await until(() => stream.messages[1])
  return { shown: params.requestedSchema, got: response.result && JSON.parse(response.result.content[0].text), ...response }
}

t.test('2025-06-18 gets a box for each choice of a list, and enumNames for titles', async (t) => {
  const form = Type.Object({
    one: Colour, many: Type.Array(Colour, { title: 'Colours', default: ['blue'] }), more: Type.Optional(Type.Array({ enum: ['x'] })), name: Type.String()
  })
  const { shown, got } = await ask(t, '2025-06-18', form, { one: 'red', 'many.red': true, name: 'a' })
  t.strictSame(shown, {
    type: 'object',
    properties: {
      one: { type: 'string', enum: ['red', 'blue'], enumNames: ['Red', 'blue'] },
      'many.red': { type: 'boolean', title: 'Colours: Red', default: false },
      'many.blue': { type: 'boolean', title: 'Colours: blue', default: true },
      'more.x': { type: 'boolean', title: 'more: x', default: false },
      name: { type: 'string' }
    },
    required: ['one', 'name']
  })
  t.strictSame(got, { one: 'red', many: ['red', 'blue'], name: 'a' })
  t.equal((await ask(t, '2025-11-25', form, { one: 'red', many: [], name: 'a' })).shown.properties.many.type, 'array')
})

t.test('the answer is checked against the whole schema', async (t) => {
  const list = Type.Object({ many: Type.Array(Colour, { minItems: 1 }) })
  t.match((await ask(t, '2025-06-18', list, {})).error, { code: -32602, message: 'content/many must NOT have fewer than 1' })
  const form = {
    type: 'object',
    properties: { id: { type: 'string', format: 'uuid' }, on: { type: 'string', format: 'date' }, unit: { $ref: '#/$defs/unit' } },
    $defs: { unit: { enum: ['cm'] } }
  }
  const { shown, error } = await ask(t, '2025-11-25', form, { id: 'a' })
  t.strictSame(shown.properties, { id: { type: 'string' }, on: form.properties.on, unit: { type: 'string', enum: ['cm'] } })
  t.match(error.message, 'uuid')
})

t.test('what 2025-06-18 has no form for is an error that says so', async (t) => {
  t.match((await ask(t, '2025-06-18', 'https://example.com')).error, { code: -32600, message: '2025-11-25 or later' })
  const clash = Type.Object({ a: Type.Array(Colour), 'a.red': Type.String() })
  t.match((await ask(t, '2025-06-18', clash)).error, { code: -32603, message: 'the name of a choice' })
})
