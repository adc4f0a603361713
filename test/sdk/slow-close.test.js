import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js'
import { McpServer } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send, sleep } from '../support/http.js'
import { modern } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

for (const [sdk, Server] of [['1.x', McpServer1], ['2.x', McpServer]]) {
  async function serveTwo (t, release, options) {
    const factory = () => {
      const mcp = new Server({ name: 'a', version: '1' })
      const close = mcp.close.bind(mcp)
      mcp.server.onclose = () => release('onclose')
      mcp.close = () => release('close').then(close)
      return mcp
    }
    const { app, url } = await serveLegs(t, sdkServer(factory, { shared: true, ...options }))
    await shakeHands(url)
    await send(url, modern('server/discover'))
    return app
  }

  t.test(`${sdk}: app.close() waits for servers that are slow to close`, async (t) => {
    const released = []
    const app = await serveTwo(t, async (name) => released.push(await sleep(30, name)))
    await app.close()
    t.strictSame(released.sort(), ['close', 'close', 'onclose', 'onclose'])
  })

  t.test(`${sdk}: but no longer than the grace time`, async (t) => {
    const app = await serveTwo(t, () => new Promise(() => {}), { shutdownGrace: 50 })
    await t.resolves(app.close())
  })

  t.test(`${sdk}: a failure to close is logged`, async (t) => {
    const app = await serveTwo(t, async () => { throw new Error('The pool is stuck.') })
    await app.close()
    t.match(JSON.stringify(app.lines), /The pool is stuck/)
  })
}
