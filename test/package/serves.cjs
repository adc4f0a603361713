// Run in a project that has only this package and Fastify: the optional peers must not be needed.
const assert = require('node:assert')
const Fastify = require('fastify')
const { mcpEra } = require('fastify-mcp-era')
const { typedServer } = require('fastify-mcp-era/typed')

async function main () {
  assert.equal((await import('fastify-mcp-era')).default, mcpEra)
  assert.equal(require('fastify-mcp-era/classify').classify('GET').era, 'handshake')
  assert.equal(typeof require('fastify-mcp-era/oauth').oauth, 'function')
  assert.equal(typeof require('fastify-mcp-era/routes').routeTools, 'function')
  for (const peer of ['@modelcontextprotocol/server', '@opentelemetry/api', 'ioredis', 'jose']) assert.throws(() => require.resolve(peer))
  const app = Fastify().register(mcpEra, typedServer({ name: 'consumer', version: '1' }).legs)
  const response = await fetch(`${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"jsonrpc":"2.0","id":1,"method":"ping"}'
  })
  assert.deepEqual(await response.json(), { jsonrpc: '2.0', id: 1, result: {} })
  await app.close()
  console.log('The installed package serves a request.')
}

main()
