import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'

const server = typedServer({ name: 'calc', version: '1.0.0' }, { sessions: {} })
server.tool('add', { description: 'Adds two numbers', input: Type.Object({ a: Type.Number(), b: Type.Number() }) },
  ({ a, b }) => String(a + b))
server.resource('calc://square/{n}', { name: 'square' }, ({ n }) => String(Number(n) ** 2))

const app = Fastify({ logger: { level: 'warn' } })
await app.register(mcpEra, server.legs)
await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) })

// The rest prints what to try next.
const { announce, suggestCalls } = await import('./listen.js')
suggestCalls(announce(app))
