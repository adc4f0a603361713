// The server that bursts.slow.test.js runs under a heap cap. Its one argument is JSON.
import { McpServer } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { z } from 'zod'
import { text } from '../support/messages.js'
import { clusterAt } from '../support/tasks.js'

const MIB = 2 ** 20
const { kind = 'typed', ballastMiB = 0, redisPort } = JSON.parse(process.argv[2])
const ballast = Array.from({ length: ballastMiB }, () => Array(MIB / 8).fill(0.5))
const warnings = []
const shared = new Map()
const gathered = []
let count = 0

const fresh = (size) => Buffer.alloc(size, `${count++}x`).toString()

/** Ends once `together` calls have come. */
async function large ({ size, isShared, together = 1 }) {
  await new Promise((resolve) => {
    if (gathered.push(resolve) >= together) for (const release of gathered.splice(0)) release()
  })
  if (isShared && !shared.has(size)) shared.set(size, fresh(size))
  return text(isShared ? shared.get(size) : fresh(size))
}

const input = z.object({ size: z.number(), isShared: z.boolean().optional(), together: z.number().optional() })
const info = { name: 'bursts', version: '1' }
const server = kind === 'typed'
  ? typedServer(info, { cluster: redisPort && clusterAt({ port: redisPort }, 1000) }).tool('large', { input, task: true }, large)
  : sdkServer(() => {
    const mcp = new McpServer(info)
    mcp.registerTool('large', { inputSchema: input }, large)
    return mcp
  })

const stream = { write: (line) => warnings.push(JSON.parse(line).msg) }
const app = Fastify({ logger: { level: 'warn', stream } }).register(mcpEra, server.legs)
app.get('/state', () => ({ warnings, ballast: ballast.length, limits: server.limits() }))
console.log(`Serving MCP at ${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
