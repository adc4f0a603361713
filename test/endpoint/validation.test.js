import { Type } from '@sinclair/typebox'
import { Value } from '@sinclair/typebox/value'
import Fastify from 'fastify'
import t from 'tap'
import { JsonRpcErrorResponse, JsonRpcNotification, JsonRpcRequest, ModernEnvelope } from 'fastify-mcp-era'
import { endpoint, inject, refused, report } from '../support/endpoint.js'
import { claiming, modern, MODERN, notification, rpc } from '../support/messages.js'

const routed = (options, handler = report('leg')) => async (leg) => { leg.post('/', options, handler) }
const both = (leg) => ({ modern: leg, handshake: leg })

t.test('a body is never coerced, filled or stripped, and a failure names the field', async (t) => {
  const params = Type.Object({ n: Type.Number(), fill: Type.Optional(Type.String({ default: 'x' })) }, { additionalProperties: false })
  const typebox = Type.Object({ id: JsonRpcRequest.properties.id, params })
  for (const body of [typebox, JSON.parse(JSON.stringify(typebox))]) {
    const app = await endpoint(both(routed({ schema: { body } })))
    t.strictSame((await inject(app, { body: rpc('a', { n: 1 }, 1) })).json().body, rpc('a', { n: 1 }, 1))
    refused(t, await inject(app, { body: rpc('a', { n: '1' }) }), 400, -32602, 'body/params/n must be number')
    refused(t, await inject(app, { body: rpc('a', {}) }), 400, -32602, 'body/params must have required property \'n\'')
    refused(t, await inject(app, modern('a', { n: 1 })), 400, -32602, 'body/params/_meta is not allowed')
    refused(t, await inject(app, { body: claiming(MODERN) }), 400, -32020, /header is missing/)
    t.equal((await inject(app, { body: rpc('a', {}, 'x') })).json().id, 'x')
  }
})

t.test('shared schemas, the app\'s Ajv options and coercion of the query still work', async (t) => {
  const app = Fastify({ ajv: { customOptions: { keywords: ['x-note'] } } }).addSchema({ $id: 'word', type: 'string', 'x-note': 1 })
  await endpoint({
    handshake: async (leg) => {
      leg.addSchema({ $id: 'call', type: 'object', properties: { method: { $ref: 'word#' } } })
      const querystring = Type.Object({ n: Type.Number() })
      leg.post('/', { schema: { body: { $ref: 'call#' }, querystring } }, (request) => request.query)
      leg.get('/', { schema: { querystring } }, (request) => request.query)
    }
  }, app)
  app.post('/other', { schema: { body: Type.Object({ n: Type.Number() }) } }, (request) => request.body)
  t.strictSame((await inject(app, { body: rpc('a') }, '/mcp?n=1')).json(), { n: 1 })
  refused(t, await inject(app, { body: rpc(1) }, '/mcp?n=1'), 400, -32602, 'body/method must be string')
  refused(t, await inject(app, { method: 'GET' }, '/mcp?n=x'), 400, -32602, 'querystring/n must be number')
  t.strictSame((await inject(app, { body: { n: '1' } }, '/other')).json(), { n: 1 })
})

t.test('the app\'s validator compiler does not touch a body, and a leg may bring its own', async (t) => {
  const app = Fastify().setValidatorCompiler(() => () => ({ value: { rewritten: true } }))
  await endpoint({
    handshake: routed({ schema: { body: JsonRpcRequest, querystring: {} } }, ({ body, query }) => ({ body, query })),
    modern: async (leg) => {
      leg.setValidatorCompiler(() => ({ method }) => {
        if (method === 'crash') throw new Error('secret')
        return { error: method === 'list' ? [{ message: 'is off' }] : new Error('n is odd') }
      })
      leg.post('/', { schema: { body: {} } }, report('modern'))
    }
  }, app)
  t.strictSame((await inject(app, { body: rpc('a', {}) })).json(), { body: rpc('a', {}), query: { rewritten: true } })
  refused(t, await inject(app, modern('a')), 400, -32602, 'Invalid params: n is odd')
  refused(t, await inject(app, modern('list')), 400, -32602, 'Invalid params: body is off')
  refused(t, await inject(app, modern('crash')), 500, -32603, 'Internal error.')
})

t.test('attachValidation hands the error to the route', async (t) => {
  const app = await endpoint({ handshake: routed({ schema: { body: JsonRpcRequest }, attachValidation: true }, (request) => request.validationError.message) })
  t.match((await inject(app, { body: notification('a') })).body, /required property 'id'/)
})

t.test('a response schema does not reshape a refusal', async (t) => {
  const app = await endpoint(both(routed({ schema: { response: { default: Type.Object({}) } } })))
  refused(t, await inject(app, { body: claiming(1) }), 400, -32602, /non-empty string/)
})

t.test('the exported schemas', async (t) => {
  const refusal = (await inject(await endpoint(), { body: '' })).json()
  const samples = [rpc('a', {}), notification('a', {}), refusal, modern('a').body.params._meta]
  for (const [index, schema] of [JsonRpcRequest, JsonRpcNotification, JsonRpcErrorResponse, ModernEnvelope].entries()) {
    t.strictSame(samples.map((sample) => Value.Check(schema, sample)), samples.map((_, other) => other === index))
  }
})
