// Sends each era to its own upstream: MODERN_UPSTREAM and HANDSHAKE_UPSTREAM, both full URLs.
import { AsyncLocalStorage } from 'node:async_hooks'
import replyFrom from '@fastify/reply-from'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { Agent } from 'undici'
import { listen } from './listen.js'

const { MODERN_UPSTREAM = 'http://127.0.0.1:3001/mcp', HANDSHAKE_UPSTREAM = 'http://127.0.0.1:3002/mcp' } = process.env

// reply-from takes no signal. Without one, an upstream that has not begun to answer never hears of a disconnect.
const disconnect = new AsyncLocalStorage()
class AbortingAgent extends Agent {
  request (options, callback) {
    return super.request({ ...options, signal: disconnect.getStore() }, callback)
  }
}

function onResponse (_request, reply, { headers, stream }) {
  // Fastify holds the headers back until the first chunk, and an upstream's stream may begin with silence.
  if (headers['content-type']?.startsWith('text/event-stream') && !headers['content-encoding'] && !headers['content-length']) {
    stream.unshift(': open\n\n')
  }
  reply.send(stream)
}

function onError (reply) {
  const { id } = reply.request.body ?? {}
  const error = { code: -32603, message: 'The upstream server did not answer.' }
  reply.code(502).send({ jsonrpc: '2.0', id: typeof id === 'string' || Number.isSafeInteger(id) ? id : undefined, error })
}

const forwardTo = (upstream) => (request, reply) => {
  const gone = new AbortController()
  reply.raw.once('close', () => gone.abort())
  const options = { body: request.mcpRawBody ?? undefined, contentType: request.headers['content-type'], onResponse, onError }
  disconnect.run(gone.signal, () => reply.from(upstream, options))
}

// The upstreams hold the state, so a gateway that closes can drop its connections.
const app = Fastify({ forceCloseConnections: true })
await app.register(replyFrom, { undici: new AbortingAgent({ bodyTimeout: 0 }), destroyAgent: true })
await app.register(mcpEra, {
  modern: async (leg) => { leg.post('/', forwardTo(MODERN_UPSTREAM)) },
  handshake: async (leg) => { leg.route({ method: ['POST', 'GET', 'DELETE'], url: '/', handler: forwardTo(HANDSHAKE_UPSTREAM) }) }
})
await listen(app)
