// Every contender answers a call of `add` with the same result, after checking its arguments.
import { toNodeHandler } from '@modelcontextprotocol/node'
import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js'
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server'
import { Type } from '@sinclair/typebox'
import { Redis } from 'ioredis'
import { z } from 'zod'
import mcpEra from 'fastify-mcp-era'
import { oauth } from 'fastify-mcp-era/oauth'
import { redisCluster } from 'fastify-mcp-era/redis'
import { routeTools } from 'fastify-mcp-era/routes'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { serveKey } from './token.js'

const info = { name: 'calc', version: '1.0.0' }
const input = Type.Object({ a: Type.Number(), b: Type.Number() })
const add = ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] })
const names = (tools = 1) => Array.from({ length: tools }, (_, index) => index === tools - 1 ? 'add' : `tool_${index}`)
const clusterAt = (port) => redisCluster(new Redis({ host: '127.0.0.1', port, lazyConnect: true }))

function route (app, url) {
  const body = Type.Object({ method: Type.Literal('tools/call'), params: Type.Object({ name: Type.Literal('add'), arguments: input }) })
  app.post(url, { schema: { body } }, ({ body: { id, params } }) => {
    const { content } = add(params.arguments)
    return { jsonrpc: '2.0', id, result: params._meta ? { content, resultType: 'complete', _meta: { 'io.modelcontextprotocol/serverInfo': info } } : { content } }
  })
}

/** The schemas are made once, which is the SDK's best case. */
function factory (tools, Server = McpServer) {
  const schemas = names(tools).map((name) => [name, z.object({ a: z.number(), b: z.number() })])
  return () => {
    const server = new Server(info)
    for (const [name, inputSchema] of schemas) server.registerTool(name, { inputSchema }, add)
    return server
  }
}

/** The least that a guard and a counter do. */
function addHooks (server) {
  const counts = new Map()
  server.addHook('preCall', ({ name }) => { if (name === 'forbidden') throw new Error('Not allowed') })
  server.addHook('onCallEnd', ({ outcome }) => { counts.set(outcome, (counts.get(outcome) ?? 0) + 1) })
}

export const CONTENDERS = {
  bare: (app) => route(app, '/mcp'),
  plain: (app) => app.register(mcpEra, { modern: async (leg) => route(leg, '/'), handshake: async (leg) => route(leg, '/') }),
  typed (app, { tools, async, hooks, jwk, sessions, task, redisPort }) {
    const server = typedServer(info, { sessions, cluster: task === 'redis' ? clusterAt(redisPort) : undefined })
    if (task) server.tool('add_later', { input, task: true }, add)
    if (hooks) addHooks(server)
    for (const name of names(tools)) server.tool(name, { input }, async ? async (args) => add(args) : add)
    if (jwk === undefined) app.register(mcpEra, server.legs)
    else app.register(async (app) => app.register(mcpEra, { ...server.legs, auth: oauth(await serveKey(jwk)) }))
  },
  /** `/unmarked` is declared after the plugin, as an app's own routes are. */
  routes (app, { withPlugin = true }) {
    const server = typedServer(info)
    app.register(mcpEra, server.legs)
    if (withPlugin) app.register(routeTools, { server })
    app.register(async (app) => {
      app.get('/unmarked', () => ({ healthy: true }))
      app.post('/sums', { schema: { body: input }, config: { mcp: { name: 'add' } } }, ({ body: { a, b } }) => String(a + b))
    })
  },
  /** The templates begin and end alike, and the one that is read was added last. */
  templates (app, { templates }) {
    const server = typedServer(info)
    for (let index = templates - 1; index >= 0; index--) server.resource(`repo://{owner}/kind_${index}/{id}`, {}, ({ id }) => id)
    app.register(mcpEra, server.legs)
  },
  sdk (app, { tools, sessions, redisPort, shared, v1 }) {
    const cluster = redisPort && clusterAt(redisPort)
    app.register(mcpEra, sdkServer(factory(tools, v1 && McpServer1), { sessions, cluster, shared }).legs)
  },
  recipe (app, { tools }) {
    const handler = toNodeHandler(createMcpHandler(factory(tools)))
    app.all('/mcp', (request, reply) => handler(request.raw, reply.raw, request.body))
  }
}
