// Runs alone, because it hides a package from the whole process.
import t from 'tap'
import { failImportOfV2 } from './failing-import.js'

failImportOfV2('ERR_MODULE_NOT_FOUND')
const { sdkServer } = await import('fastify-mcp-era/sdk')
const { endpoint, inject } = await import('../support/endpoint.js')
const { modern, text } = await import('../support/messages.js')
const { oldFactory } = await import('../support/old-server.js')

t.test('an app needs no SDK 2.x', async (t) => {
  const app = await endpoint(sdkServer(oldFactory({}), { shared: false }).legs)
  t.teardown(() => app.close())
  t.match((await inject(app, modern('tools/call', { name: 'count' }))).json().result, text(1))
})
