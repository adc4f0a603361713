// The server that waiting.slow.test.js runs under a heap cap.
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'

const server = typedServer({ name: 'test', version: '1' }, { sessions: {} }).tool('wipe', { confirm: 'Sure?' }, () => 'wiped')
const app = Fastify().register(mcpEra, server.legs)
console.log(`Serving MCP at ${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`)
