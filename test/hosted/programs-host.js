// An app with no signal handlers of its own, unless DRAIN is set.
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { stdioServer } from 'fastify-mcp-era/stdio'

const app = Fastify().get('/exit', () => process.exit(5))
const program = { command: process.execPath, args: ['test/hosted/programs-fixture.cjs'] }
await app.register(mcpEra, stdioServer(program, { shared: true }).legs)
if (process.env.DRAIN) process.once('SIGTERM', () => app.close())
console.log(`Serving MCP at ${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
