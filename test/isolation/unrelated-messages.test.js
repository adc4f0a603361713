// A pool can run one call's code in the async context of another, which then says nothing of whom a message is for.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send, until } from '../support/http.js'
import { modern, text } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'

for (const shared of ['owner', true]) {
  t.test(`shared: ${shared}: a wide token's log message does not reach the same owner's narrow token`, async (t) => {
    let submit
    function createServer () {
      const mcp = new McpServer({ name: 'old', version: '1' }, { capabilities: { logging: {} } })
      mcp.registerTool('work', {}, async () => {
        const job = await new Promise((resolve) => { submit = resolve })
        await job()
        return text('worked')
      })
      mcp.registerTool('submit', {}, () => new Promise((resolve) => {
        submit(() => mcp.server.sendLoggingMessage({ level: 'info', data: 'secret' }).then(() => resolve(text('submitted'))))
      }))
      return mcp
    }
    const authInfo = ({ headers }) => ({ token: 'token', clientId: 'app', scopes: [headers['x-scope']] })
    const { url } = await serveLegs(t, sdkServer(createServer, { shared, authInfo, sessions: { owner: () => 'ann' } }))
    const call = (name, scope) =>
      send(url, modern('tools/call', { name, _meta: { 'io.modelcontextprotocol/logLevel': 'info' } }, { headers: { 'x-scope': scope } }))

    for (const [scope, isSent] of [['user', false], ['admin', true]]) {
      submit = undefined
      const working = call('work', scope)
      await until(() => submit)
      t.match((await call('submit', 'admin')).text, 'submitted')
      t.equal((await working).text.includes('secret'), isSent)
    }
  })
}
