// Servers whose tools ask, each behind a middleware. Each message gets what the process holds.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { NAME } from '../../test/support/tasks.js'

const info = { name: 'questions', version: '1' }
const { idleTimeout } = JSON.parse(process.argv[2])
const options = { sessions: { idleTimeout } }

async function keepAsking (ask) {
  while (true) await ask()
}

function createOldServer () {
  const mcp = new McpServer(info)
  mcp.registerTool('ask', {}, ({ requestId }) => keepAsking(() => mcp.server.elicitInput(
    { message: 'Name?', requestedSchema: NAME }, { relatedRequestId: requestId, timeout: 600_000 })))
  return mcp
}

const SERVERS = {
  typed: typedServer(info, options)
    .tool('ask', {}, (_args, { elicit }) => keepAsking(() => elicit('Name?', NAME))),
  shared: sdkServer(createOldServer, { ...options, shared: true }),
  old: sdkServer(createOldServer, { ...options, shared: false })
}
const app = Fastify()
for (const [name, server] of Object.entries(SERVERS)) {
  server.use((call, next) => {
    const { dropped, ...kept } = call.params.arguments ?? {}
    return call.method === 'tools/call' ? next({ ...call.params, arguments: kept }) : next()
  })
  app.register(mcpEra, { ...server.legs, path: `/${name}` })
}

process.on('disconnect', () => process.exit()).on('message', async () => {
  for (let pass = 0; pass < 3; pass++) await nextTurn(globalThis.gc())
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  process.send((heapUsed + arrayBuffers) / 2 ** 20)
})
process.send(await app.listen({ host: '127.0.0.1', port: 0 }))
