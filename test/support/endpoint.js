import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { wire } from './messages.js'
import { checkResponse } from './specification.js'

export const report = (leg) => (request) => ({ leg, era: request.mcpEra, version: request.mcpVersion, body: request.body })

/** Legs that say who answered, and what they saw. */
export const reporting = {
  modern: async (leg) => { leg.post('/', report('modern')) },
  handshake: async (leg) => { leg.route({ method: ['POST', 'GET', 'DELETE'], url: '/', handler: report('handshake') }) }
}

/** An app whose log lines land in `app.lines`. */
export function loggingApp (options) {
  const lines = []
  const stream = { write: (line) => lines.push(JSON.parse(line)) }
  return Object.assign(Fastify({ logger: { stream }, ...options }), { lines })
}

export async function endpoint (options, app = Fastify()) {
  await app.register(mcpEra, { ...reporting, ...options })
  return app
}

export async function inject (app, request, url = '/mcp') {
  const sent = wire(request)
  const response = await app.inject({ url, ...sent })
  checkResponse(app, sent, response.headers)(response.body, true)
  return response
}

/** Asserts that a response is the endpoint's refusal with this status, code and message. */
export function refused (t, response, status, code, message) {
  const { jsonrpc, error } = response.json?.() ?? response.last
  t.strictSame([response.statusCode ?? response.status, jsonrpc, error?.code], [status, '2.0', code])
  t.match(error?.message, message)
}
