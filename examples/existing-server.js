// A server on SDK 1.x, which knows only the handshake era, serves both eras as it is.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { z } from 'zod'
import { listen, suggestCalls } from './listen.js'

const text = (value) => ({ content: [{ type: 'text', text: String(value) }] })
const requestedSchema = { type: 'object', properties: { name: { type: 'string' } }, required: ['name'] }

function createServer () {
  const server = new McpServer({ name: 'calc', version: '1.0.0' })
  server.registerTool('add', { inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) => text(a + b))
  server.registerTool('greet', {}, async () => {
    const answer = await server.server.elicitInput({ message: 'Who are you?', requestedSchema })
    return text(`Hello, ${answer.content?.name ?? 'stranger'}.`)
  })
  return server
}

const app = Fastify()
// It keeps nothing between calls, so each modern call can have a new server.
await app.register(mcpEra, sdkServer(createServer, { shared: false }).legs)
suggestCalls(await listen(app))
