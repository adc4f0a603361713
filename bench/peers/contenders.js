// Other packages' servers. Each function starts one on loopback and returns its origin, and loads only its own package.
import { once } from 'node:events'
import { createServer, Server } from 'node:net'
import { PassThrough } from 'node:stream'
import { z } from 'zod'
import { add, info, PROGRAM, zodTools } from '../tools.js'

const HOST = '127.0.0.1'

/** Hono's bridge from Node to `fetch`, with no router in between. */
async function serveFetch (fetch) {
  const { serve } = await import('@hono/node-server')
  const server = serve({ fetch, hostname: HOST, port: 0 })
  await once(server, 'listening')
  return `http://${HOST}:${server.address().port}`
}

/** fastmcp does not tell which port it was given. */
async function freePort () {
  const probe = createServer().listen(0, HOST)
  await once(probe, 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return port
}

/** Runs a package's command in this process, whose CPU is then the bridge's own. */
async function runCommand (script, args) {
  // supergateway has no option for its address, and would listen on all of them.
  const { listen } = Server.prototype
  const listening = new Promise((resolve) => {
    Server.prototype.listen = function (...given) {
      return listen.call(this, 0, HOST, given.find((it) => typeof it === 'function')).once('listening', () => resolve(this.address().port))
    }
  })
  console.log = console.info = () => {}
  // supergateway ends when stdin does.
  Object.defineProperty(process, 'stdin', { value: new PassThrough() })
  process.argv = [process.execPath, script, ...args]
  await import(new URL(`node_modules/${script}`, import.meta.url))
  return `http://${HOST}:${await listening}`
}

export const PEERS = {
  'mcp-proxy': () => runCommand('mcp-proxy/dist/bin/mcp-proxy.mjs', ['--server', 'stream', '--', process.execPath, PROGRAM]),
  supergateway: () => runCommand('supergateway/dist/index.js',
    ['--stdio', `"${process.execPath}" "${PROGRAM}"`, '--outputTransport', 'streamableHttp', '--stateful', '--logLevel', 'none']),
  async tmcp ({ tools }) {
    const { McpServer } = await import('tmcp')
    const { ZodJsonSchemaAdapter } = await import('@tmcp/adapter-zod')
    const { HttpTransport } = await import('@tmcp/transport-http')
    const server = new McpServer(info, { adapter: new ZodJsonSchemaAdapter(), capabilities: { tools: { listChanged: true } } })
    for (const [name, schema] of zodTools(z, tools)) server.tool({ name, schema }, add)
    const transport = new HttpTransport(server, { path: '/mcp' })
    return serveFetch((request) => transport.respond(request))
  },
  async 'mcp-lite' ({ tools, sessions }) {
    const { InMemorySessionAdapter, McpServer, StreamableHttpTransport } = await import('mcp-lite')
    const server = new McpServer({ ...info, schemaAdapter: (schema) => z.toJSONSchema(schema) })
    for (const [name, inputSchema] of zodTools(z, tools)) server.tool(name, { inputSchema, handler: add })
    const sessionAdapter = sessions && new InMemorySessionAdapter({ maxEventBufferSize: 1024 })
    const handler = new StreamableHttpTransport({ sessionAdapter }).bind(server)
    return serveFetch((request) => handler(request))
  },
  /** It brings its own HTTP server. The load answers no pings, so they are off. */
  async fastmcp ({ tools }) {
    const { FastMCP } = await import('fastmcp')
    // It and its HTTP server print a line for each session and stream.
    console.log = console.info = console.warn = console.debug = () => {}
    const server = new FastMCP({ ...info, ping: { enabled: false } })
    server.addTools(zodTools(z, tools).map(([name, parameters]) => ({ name, parameters, execute: add })))
    const port = await freePort()
    await server.start({ transportType: 'httpStream', httpStream: { host: HOST, port, enableJsonResponse: true } })
    return `http://${HOST}:${port}`
  }
}
