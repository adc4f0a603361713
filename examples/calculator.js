// The SDK server that the deployment examples share.
import { McpServer } from '@modelcontextprotocol/server'
import { z } from 'zod'

const inputSchema = z.object({ a: z.number(), b: z.number() })

export function createServer () {
  const server = new McpServer({ name: 'calc', version: '1.0.0' })
  server.registerTool('add', { description: 'Adds two numbers', inputSchema }, ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] }))
  return server
}
