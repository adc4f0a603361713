// A working SDK 1.x handler stays as the handshake leg, and SDK 2.x serves the modern era beside it.
import { randomUUID } from 'node:crypto'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { z } from 'zod'
import { createServer } from './calculator.js'
import { listen, suggestCalls } from './listen.js'

const transports = new Map()

async function existingHandler (request, response, body) {
  const id = request.headers['mcp-session-id']
  if (id !== undefined) return transports.get(id)?.handleRequest(request, response, body) ?? response.writeHead(404).end()
  const server = new McpServer({ name: 'calc on SDK 1.x', version: '1.0.0' })
  server.registerTool('add', { inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] }))
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => transports.set(id, transport) })
  transport.onclose = () => transports.delete(transport.sessionId)
  await server.connect(transport)
  await transport.handleRequest(request, response, body)
}

const app = Fastify()
await app.register(mcpEra, {
  modern: sdkServer(createServer).legs.modern,
  handshake: async (leg) => {
    leg.route({
      method: ['POST', 'GET', 'DELETE'],
      url: '/',
      handler: async (request, reply) => {
        // The handler writes to the raw response, which would lose the headers that hooks have set.
        for (const [name, value] of Object.entries(reply.getHeaders())) reply.raw.setHeader(name, value)
        reply.hijack()
        await existingHandler(request.raw, reply.raw, request.body)
      }
    })
    // An open stream would keep app.close() waiting.
    leg.addHook('preClose', async () => {
      for (const transport of transports.values()) await transport.close()
    })
  }
})
suggestCalls(await listen(app))
