import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send } from '../support/http.js'
import { modern } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { serveLegs } from '../support/servers.js'

t.test('a translated server has no method that the modern era dropped, whatever the params', async (t) => {
  const { url } = await serveLegs(t, sdkServer(oldFactory({})))
  for (const method of ['initialize', 'ping', 'logging/setLevel']) {
    const { status, last } = await send(url, modern(method))
    t.strictSame([status, last.error.code], [404, -32601], method)
  }
})
