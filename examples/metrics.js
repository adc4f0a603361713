// Who still uses the handshake era? GET /metrics says.
import Fastify from 'fastify'
import mcpEra, { HANDSHAKE_REVISIONS, MODERN_REVISIONS } from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { Counter, register } from 'prom-client'
import { createServer } from './calculator.js'
import { listen, suggestCalls } from './listen.js'

const app = Fastify()

const known = new Set([...MODERN_REVISIONS, ...HANDSHAKE_REVISIONS])
const requests = new Counter({ name: 'mcp_requests_total', help: 'MCP requests', labelNames: ['era', 'revision', 'refusal'] })

async function count ({ mcpEra, mcpVersion, mcpRefusal }) {
  // The era and the refusal come from fixed sets. The version is the client's text.
  const revision = known.has(mcpVersion) ? mcpVersion : mcpVersion === null ? 'none' : 'other'
  requests.inc({ era: mcpEra ?? 'none', revision, refusal: mcpRefusal ?? 'none' })
}

// onSend runs when a stream begins. onResponse would miss one that the client drops.
await app.register(mcpEra, { ...sdkServer(createServer).legs, routeOptions: { onSend: count } })

app.get('/metrics', async (_request, reply) => reply.type(register.contentType).send(await register.metrics()))
suggestCalls(await listen(app))
