// An audit log, a rate limit for each tool, metrics at /metrics and readiness at /ready.
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { Histogram, register } from 'prom-client'
import { createServer } from './calculator.js'
import { listen, suggestCalls } from './listen.js'

const app = Fastify({ logger: true, disableRequestLogging: true })
const server = sdkServer(createServer)

server.addHook('onCallEnd', ({ log, request, method, name, outcome, elapsedTime, error }) => {
  log.info({ ip: request.ip, method, tool: name, outcome, elapsedTime, err: error }, 'audit')
})

const callsPerMinute = new Map([['add', 5]])
const used = new Map()
setInterval(() => used.clear(), 60_000).unref()

server.addHook('preCall', ({ request, method, name }) => {
  if (method !== 'tools/call' || !callsPerMinute.has(name)) return
  const key = `${name} ${request.ip}`
  used.set(key, (used.get(key) ?? 0) + 1)
  if (used.get(key) <= callsPerMinute.get(name)) return
  throw Object.assign(new Error(`Too many calls of ${name}.`), { statusCode: 429, headers: { 'retry-after': '60' } })
})

const tools = new Set(['add'])
const seconds = new Histogram({ name: 'mcp_tool_seconds', help: 'Tool calls', labelNames: ['tool', 'outcome'] })

server.addHook('onCallEnd', ({ method, name, outcome, elapsedTime }) => {
  // The name is the client's text, so only a known one may become a label.
  if (method === 'tools/call') seconds.observe({ tool: tools.has(name) ? name : 'other', outcome }, elapsedTime / 1000)
})

app.get('/ready', async (_request, reply) => {
  const stats = server.stats()
  return reply.code(stats.ready ? 200 : 503).send(stats)
})

app.get('/metrics', async (_request, reply) => reply.type(register.contentType).send(await register.metrics()))
await app.register(mcpEra, server.legs)
suggestCalls(await listen(app))
