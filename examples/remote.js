// Serves a remote MCP server to clients of both eras, with a key that they never see.
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { remoteServer } from 'fastify-mcp-era/remote'
import { listen } from './listen.js'

const app = Fastify({ logger: { level: 'warn' } })

const search = remoteServer({
  url: process.env.REMOTE_URL,
  headers: { authorization: `Bearer ${process.env.REMOTE_KEY}` }
}, { shared: true })
await app.register(mcpEra, search.legs)

await listen(app)
