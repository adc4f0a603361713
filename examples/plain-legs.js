// Both eras written by hand, as plain Fastify routes.
import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra, { JsonRpcNotification, JsonRpcRequest } from 'fastify-mcp-era'
import { listen, suggestCalls } from './listen.js'

const serverInfo = { name: 'calc', version: '1.0.0' }
const capabilities = { tools: {} }
const tools = [{ name: 'add', description: 'Adds two numbers', inputSchema: Type.Object({ a: Type.Number(), b: Type.Number() }) }]

function callTool ({ name, arguments: args }) {
  const valid = name === 'add' && Number.isFinite(args?.a) && Number.isFinite(args?.b)
  return { isError: !valid, content: [{ type: 'text', text: valid ? String(args.a + args.b) : 'Call add with the numbers a and b.' }] }
}

function route (leg, methods) {
  leg.post('/', { schema: { body: Type.Union([JsonRpcRequest, JsonRpcNotification]) } }, async (request, reply) => {
    const { id, method, params = {} } = request.body
    if (id === undefined) return reply.code(202).send()
    if (Object.hasOwn(methods, method)) return { jsonrpc: '2.0', id, result: methods[method](params) }
    reply.code(request.mcpEra === 'modern' ? 404 : 200)
    return { jsonrpc: '2.0', id, error: { code: -32601, message: 'Method not found' } }
  })
}

const complete = { resultType: 'complete', _meta: { 'io.modelcontextprotocol/serverInfo': serverInfo } }
const cacheable = { ...complete, ttlMs: 0, cacheScope: 'public' }

const app = Fastify()
await app.register(mcpEra, {
  modern: async (leg, { versions }) => route(leg, {
    'server/discover': () => ({ ...cacheable, supportedVersions: versions.modern, capabilities }),
    'tools/list': () => ({ ...cacheable, tools }),
    'tools/call': (params) => ({ ...complete, ...callTool(params) })
  }),
  handshake: async (leg, { versions }) => route(leg, {
    initialize: ({ protocolVersion }) => ({
      protocolVersion: versions.handshake.includes(protocolVersion) ? protocolVersion : versions.handshake.at(-1),
      capabilities,
      serverInfo
    }),
    ping: () => ({}),
    'tools/list': () => ({ tools }),
    'tools/call': callTool
  })
})
suggestCalls(await listen(app))
