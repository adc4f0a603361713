import { listen } from './listen.js'

import rateLimit from '@fastify/rate-limit'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { routeTools } from 'fastify-mcp-era/routes'
import { typedServer } from 'fastify-mcp-era/typed'

const app = Fastify()
const server = typedServer({ name: 'notes', version: '1.0.0' }, { sessions: {} })
await app.register(routeTools, { server })

await app.register(rateLimit, {
  max: 20,
  timeWindow: '1 minute',
  allowList: (request) => request.mcpCall !== null
})

await app.register(mcpEra, server.legs)

const notes = new Map([[1, { id: 1, text: 'Buy milk', ownerEmail: 'ada@example.com' }]])
let lastId = 1
const params = { type: 'object', properties: { id: { type: 'integer' } } }

await app.register(async function notesApi (api) {
  api.addSchema({ $id: 'note', type: 'object', properties: { id: { type: 'integer' }, text: { type: 'string' } } })
  api.addHook('onRequest', async (request, reply) => {
    if (request.headers.authorization !== 'Bearer demo-key') return reply.code(401).send({ message: 'Send your key.' })
  })

  api.get('/notes/:id', {
    schema: { description: 'Reads a note', params, response: { 200: { $ref: 'note' } } },
    config: { mcp: { name: 'get_note' } }
  }, (request, reply) => notes.get(request.params.id) ?? reply.code(404).send({ message: 'No such note.' }))

  api.post('/notes', {
    schema: {
      operationId: 'add_note',
      description: 'Adds a note',
      body: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
      response: { 201: { $ref: 'note' } }
    },
    config: { mcp: true }
  }, (request, reply) => {
    notes.set(++lastId, { id: lastId, text: request.body.text })
    return reply.code(201).send(notes.get(lastId))
  })

  api.delete('/notes/:id', {
    schema: { description: 'Deletes a note', params },
    config: { mcp: { name: 'delete_note', confirm: ({ id }) => `Delete note ${id}?` } }
  }, (request, reply) => {
    notes.delete(request.params.id)
    return reply.code(204).send()
  })
}, { prefix: '/api' })

await listen(app)
