// Run in a project that has this package, Fastify and SDK 1.x, and no SDK 2.x.
const assert = require('node:assert')
const { Client } = require('@modelcontextprotocol/sdk/client/index.js')
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js')

const REVISION = '2026-07-28'
const LOADERS = { import: (name) => import(name), require }

async function modernCall (url) {
  const _meta = { 'io.modelcontextprotocol/protocolVersion': REVISION, 'io.modelcontextprotocol/clientCapabilities': {} }
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'mcp-protocol-version': REVISION, 'mcp-method': 'tools/call', 'mcp-name': 'method' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'method', _meta } })
  })
  const { result, error } = await response.json()
  assert.ifError(error)
  assert.equal(result.resultType, 'complete')
  return result
}

async function handshakeCall (url) {
  const client = new Client({ name: 'consumer', version: '1' })
  await client.connect(new StreamableHTTPClientTransport(url))
  return client.callTool({ name: 'method' }).finally(() => client.close())
}

async function main (how) {
  assert.throws(() => require.resolve('@modelcontextprotocol/server'), { code: 'MODULE_NOT_FOUND' })
  const load = LOADERS[how]
  const { McpServer } = await load('@modelcontextprotocol/sdk/server/mcp.js')
  const { fastify } = await load('fastify')
  const { mcpEra } = await load('fastify-mcp-era')
  const { fastifyRequest, sdkServer } = await load('fastify-mcp-era/sdk')

  function createServer () {
    const server = new McpServer({ name: 'consumer', version: '1' })
    server.registerTool('method', {}, (extra) => ({ content: [{ type: 'text', text: fastifyRequest(extra).method }] }))
    return server
  }

  for (const shared of [false, true]) {
    const app = fastify().register(mcpEra, sdkServer(createServer, { shared }).legs)
    const url = new URL('/mcp', await app.listen({ host: '127.0.0.1', port: 0 }))
    for (const call of [modernCall, handshakeCall]) assert.deepStrictEqual((await call(url)).content, [{ type: 'text', text: 'POST' }])
    await app.close()
  }
  console.log(`With ${how} and SDK 1.x alone, the installed package serves both eras.`)
}

main(process.argv[2])
