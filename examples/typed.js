import { setTimeout as sleep } from 'node:timers/promises'
import { listen, suggestCalls } from './listen.js'

import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'

const server = typedServer({ name: 'calc', version: '1.0.0' })

server.tool('add', { description: 'Adds two numbers', input: Type.Object({ a: Type.Number(), b: Type.Number() }) },
  ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] }))

const app = Fastify()
await app.register(mcpEra, server.legs)

server.tool('count', {
  input: Type.Object({ to: Type.Integer({ maximum: 100 }) }),
  output: Type.Object({ reached: Type.Integer() })
}, async ({ to }, { progress, signal }) => {
  for (let step = 1; step <= to; step++) {
    await sleep(10, undefined, { signal })
    await progress(step, to)
  }
  return { structuredContent: { reached: to } }
})

server.method('resources/read', { params: Type.Object({ uri: Type.String() }) }, ({ uri }) => {
  if (uri !== 'calc://pi') throw new JsonRpcError(-32002, 'Resource not found', { uri })
  return { contents: [{ uri, text: String(Math.PI) }], ttlMs: 60_000 }
})
server.method('resources/list', {}, () => ({ resources: [{ uri: 'calc://pi', name: 'pi' }] }))

server.method('prompts/list', {}, () => ({ prompts: [{ name: 'explain', description: 'Explains addition' }] }))
server.method('prompts/get', { params: Type.Object({ name: Type.Literal('explain') }) },
  () => ({ messages: [{ role: 'user', content: { type: 'text', text: 'Explain addition.' } }] }))

suggestCalls(await listen(app))
