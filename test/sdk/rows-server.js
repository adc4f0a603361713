// The server that large-arguments.slow.test.js runs under a heap cap.
import { McpServer as OldServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { McpServer } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import { z as zod4 } from 'zod'
import { z as zod3 } from 'zod/v3'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { text } from '../support/messages.js'

const [Server, z] = { new: [McpServer, zod4], old: [OldServer, zod4], zod3: [OldServer, zod3] }[process.argv[2]]
const row = (names) => z.object(Object.fromEntries([...names].map((name) => [name, z.number()])))
const wide = row('abcdefghij')
let runs = 0
const ROWS = {
  wide: z.array(wide),
  union: z.array(z.union([wide, row('klmnopqrst'), z.string()])),
  tuple: z.tuple([z.array(wide), z.string()]),
  emails: z.array(z.string().email().min(5)),
  coerced: z.array(z.coerce.number()),
  refined: z.array(z.number().refine((value) => value > 0)),
  compared: z.array(row('a')).superRefine((rows, context) => {
    runs++
    for (const { a } of rows) if (a >= rows.length) context.addIssue({ code: 'too_big', maximum: rows.length })
  })
}

const server = sdkServer(() => {
  const mcp = new Server({ name: 'rows', version: '1' })
  for (const [name, rows] of Object.entries(ROWS)) {
    mcp.registerTool(name, { inputSchema: z.object({ rows }) }, ({ rows }) => text(`${rows.length} rows, ${runs} runs`))
  }
  mcp.registerPrompt('greet', { argsSchema: { name: z.string() } }, () => ({ messages: [] }))
  return mcp
})
const app = Fastify().register(mcpEra, server.legs)
console.log(`Serving MCP at ${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
