// One endpoint for a typed server, a server of the SDK and a tool of its own.
import { McpServer } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { listen } from './listen.js'

const text = (value) => ({ content: [{ type: 'text', text: value }] })

const handbook = typedServer({ name: 'handbook', version: '1.0.0' })
  .tool('search', { annotations: { readOnlyHint: true } }, () => 'See handbook://holidays.')
  .tool('erase', {}, () => 'Erased.')
  .resource('handbook://holidays', {}, () => 'Everyone has 30 days.')

const deploys = sdkServer(() => {
  const server = new McpServer({ name: 'deploys', version: '1.0.0' })
  server.registerTool('restart', {}, () => text('Restarted.'))
  return server
})

const app = Fastify({ logger: true, disableRequestLogging: true })
// A real app takes the role from its login, and not from a header that anyone can send.
const isOperator = ({ request }) => request.headers['x-role'] === 'operator'

const server = typedServer({ name: 'platform', version: '1.0.0' }, { sessions: {} })
server.tool('status', {}, () => 'All is well.')
server.mount(handbook, { prefix: 'handbook', tools: (tool) => tool.annotations?.readOnlyHint === true })
server.mount(deploys, { prefix: 'deploys', visible: isOperator, confirm: ({ name }) => `Run ${name}?` })
await app.register(mcpEra, server.legs)
await listen(app)
