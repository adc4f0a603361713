import { McpServer } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send } from '../support/http.js'
import { initialize, modern } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { serveLegs } from '../support/servers.js'

const SERVERS = {
  'a translated server': sdkServer(oldFactory({}), { shared: false }),
  'a server of SDK 2.x': sdkServer(() => new McpServer({ name: 'new', version: '1' })),
  'a shared server of SDK 2.x': sdkServer(() => new McpServer({ name: 'new', version: '1' }), { shared: true })
}

for (const [name, server] of Object.entries(SERVERS)) {
  t.test(`${name} has no method that the modern era dropped, whatever the params`, async (t) => {
    const { url } = await serveLegs(t, server)
    for (const [method, params] of [['initialize'], ['initialize', initialize().params], ['ping'], ['logging/setLevel']]) {
      const { status, last } = await send(url, modern(method, params))
      t.strictSame([status, last.error?.code], [404, -32601], method)
    }
  })
}
