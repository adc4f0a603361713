// The server that held-calls.slow.test.js runs under a heap cap.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import Fastify from 'fastify'
import { z } from 'zod'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { text } from '../support/messages.js'
import { NAME_FORM } from '../support/old-server.js'

const inputSchema = z.looseObject({})
const server = sdkServer(() => {
  const mcp = new McpServer({ name: 'old', version: '1' })
  mcp.registerTool('wipe', { inputSchema }, async (args, { requestId }) => {
    await mcp.server.elicitInput({ message: 'Sure?', requestedSchema: NAME_FORM }, { relatedRequestId: requestId })
    return text(Object.keys(args))
  })
  return mcp
}, { shared: process.env.SHARED === 'true' })
const app = Fastify().register(mcpEra, server.legs)
console.log(`Serving MCP at ${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
