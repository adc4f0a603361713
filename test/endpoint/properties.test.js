import fc from 'fast-check'
import Fastify from 'fastify'
import t from 'tap'
import { classify } from 'fastify-mcp-era'
import { anyRequest, runs } from '../support/arbitraries.js'
import { endpoint, inject, report, reporting } from '../support/endpoint.js'
import { wire } from '../support/messages.js'

const tenant = { name: 'tenant', storage: () => new Map(), deriveConstraint: (request) => request.headers['x-tenant'] }
const constrained = (era, constraints) => async (leg) => { leg.post('/', { constraints }, report(era)) }
const narrow = { host: 'a.example', tenant: 'one' }

const SETUPS = {
  'plain legs': reporting,
  'a constrained handshake leg': { handshake: constrained('handshake', narrow) },
  'a constrained modern leg': { modern: constrained('modern', narrow) },
  'both constrained': { modern: constrained('modern', { tenant: 'one' }), handshake: constrained('handshake', narrow) }
}

for (const [name, legs] of Object.entries(SETUPS)) {
  t.test(`with ${name}, the endpoint agrees with classify and keeps the eras apart`, async (t) => {
    let seen
    const app = await endpoint(legs, Fastify({ routerOptions: { constraints: { tenant } } }))
    app.addHook('onSend', async ({ mcpEra, mcpRefusal }) => { seen = { mcpEra, mcpRefusal } })
    const outcomes = new Set()
    const { counterexample } = await fc.check(fc.asyncProperty(anyRequest, async (request) => {
      const response = await inject(app, request)
      const verdict = classify(request.method, request.body, wire(request).headers)
      const answer = response.json()
      outcomes.add(answer.leg ?? 'refused')
      if (response.statusCode === 200) return answer.leg === verdict.era && seen.mcpEra === verdict.era
      if (![400, 405].includes(response.statusCode) || answer.jsonrpc !== '2.0') return false
      if (verdict.era === null) return response.body === JSON.stringify(verdict.rejection.body)
      const matchesEveryRoute = request.method === 'POST' && request.headers.host === narrow.host && request.headers['x-tenant'] === narrow.tenant
      return [null, verdict.era].includes(seen.mcpEra) && !(matchesEveryRoute && seen.mcpRefusal === 'no-route')
    }), runs(1500))
    t.equal(counterexample, null)
    t.strictSame([...outcomes].sort(), ['handshake', 'modern', 'refused'], 'the requests reach every outcome')
  })
}
