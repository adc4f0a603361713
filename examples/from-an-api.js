import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { routeTools } from 'fastify-mcp-era/routes'
import { typedServer } from 'fastify-mcp-era/typed'

const app = Fastify({ logger: { level: 'warn' } })
const server = typedServer({ name: 'calc', version: '1.0.0' })
await app.register(routeTools, { server })

const querystring = { type: 'object', properties: { a: { type: 'number' }, b: { type: 'number' } }, required: ['a', 'b'] }
app.get('/sum', { schema: { description: 'Adds two numbers', querystring }, config: { mcp: { name: 'add' } } },
  ({ query }) => String(query.a + query.b))

await app.register(mcpEra, server.legs)
await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) })

// The rest prints what to try next.
const { announce, suggestCalls } = await import('./listen.js')
suggestCalls(announce(app))
