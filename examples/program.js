// Serves the published filesystem server, a program on stdio, to clients of both eras.
import { createRequire } from 'node:module'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { stdioServer } from 'fastify-mcp-era/stdio'
import { listen } from './listen.js'

const script = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js')
const folder = process.env.FOLDER ?? 'docs'

const files = stdioServer({ command: 'node', args: [script, folder] }, { shared: true })

const app = Fastify({ logger: true })
await app.register(mcpEra, files.legs)

await listen(app)
