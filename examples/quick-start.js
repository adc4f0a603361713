import { McpServer } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { z } from 'zod'

function createServer () {
  const server = new McpServer({ name: 'calc', version: '1.0.0' })
  const inputSchema = z.object({ a: z.number(), b: z.number() })
  server.registerTool('add', { description: 'Adds two numbers', inputSchema },
    ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] }))
  return server
}

const app = Fastify({ logger: { level: 'warn' } })
await app.register(mcpEra, sdkServer(createServer).legs)
await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) })

// The rest prints what to try next.
const { announce, suggestCalls } = await import('./listen.js')
suggestCalls(announce(app))
