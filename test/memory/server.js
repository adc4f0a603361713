// The server that the memory tests run under a heap cap. Its one argument is JSON:
// `tools` is how many extra tools the factory makes, and the rest are options of `sdkServer`.
import { promisify } from 'node:util'
import { McpServer } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { z } from 'zod'
import { text } from '../support/messages.js'
import { SCHEMAS } from './schemas.js'

const { tools = 0, schemas = false, ...options } = JSON.parse(process.argv[2])
const warnings = []
const cache = []
let hanging = 0

/** What a typical tool takes. Made anew for each server, it is most of a session's size. */
const searchSchema = () => z.object({
  query: z.string().min(1).describe('What to look for'),
  limit: z.number().int().min(1).max(100).default(10),
  order: z.enum(['newest', 'oldest']).optional(),
  tags: z.array(z.string()).optional(),
  range: z.object({ from: z.string(), to: z.string() }).optional()
})

const mcp = sdkServer(() => {
  const capabilities = { resources: { subscribe: true } }
  const server = new McpServer({ name: 'memory', version: '1.0.0' }, { capabilities })
  server.registerTool('hang', {}, () => new Promise(() => { hanging++ }))
  server.registerTool('large', {}, () => text('x'.repeat(8 * 2 ** 20)))
  for (const [name, inputSchema] of Object.entries(schemas ? SCHEMAS : {})) {
    server.registerTool(name, { inputSchema }, ({ rows }) => text(JSON.stringify(rows.at(-1))))
  }
  for (let index = 0; index < tools; index++) {
    server.registerTool(`search${index}`, { inputSchema: searchSchema() }, () => text('found'))
  }
  return server
}, options)

const stream = { write: (line) => warnings.push(JSON.parse(line).msg) }
const app = Fastify({ logger: { level: 'warn', stream } }).register(mcpEra, mcp.legs)

app.post('/notify', ({ body: { method, uris = [undefined], times = 1 } }) => {
  for (let count = 0; count < times; count++) for (const uri of uris) mcp.notify[method](uri)
  return {}
})
app.post('/cache', ({ body: { mebibytes } }) => {
  while (cache.length < mebibytes) cache.push(Array(2 ** 17).fill(0.5))
  return {}
})
app.get('/state', () => ({ warnings, hanging }))
app.get('/heap', async () => {
  // What a finalizer frees goes only in the next collection.
  for (let pass = 0; pass < 3; pass++) await promisify(setImmediate)(globalThis.gc())
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
})

const origin = await app.listen({ host: '127.0.0.1', port: 0 })
// The soak starts it with a channel to its parent.
if (process.send) process.on('disconnect', () => process.exit()).send(origin)
else console.log(`Serving MCP at ${origin}/mcp`)
