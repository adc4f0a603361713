// Bearer auth, a rate limit, and CORS for a page on another origin. It also serves that page.
import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import cors from '@fastify/cors'
import rateLimit from '@fastify/rate-limit'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { fastifyRequest, sdkServer } from 'fastify-mcp-era/sdk'
import { createServer as createCalculator } from './calculator.js'
import { listen } from './listen.js'

const site = Fastify().get('/', async (_request, reply) => reply.type('text/html').send(await readFile(new URL('protected.html', import.meta.url))))
const pageOrigin = await site.listen({ host: '127.0.0.1', port: 0 })

// Stands in for a real check of the token, such as @fastify/jwt's.
const tokens = new Map([[randomUUID(), { id: 'user-1' }], [randomUUID(), { id: 'user-2' }]])

async function identify (request) {
  const token = /^Bearer (.+)$/i.exec(request.headers.authorization ?? '')?.[1]
  if (tokens.has(token)) request.user = { ...tokens.get(token), token }
}

async function requireUser (request, reply) {
  if (request.user === null) return reply.code(401).header('www-authenticate', 'Bearer realm="mcp"').send({ error: 'invalid_token' })
}

function createServer () {
  const server = createCalculator()
  server.registerTool('whoami', {}, (context) => ({
    content: [{ type: 'text', text: `${context.http.authInfo.extra.id} at ${fastifyRequest(context).ip}` }]
  }))
  return server
}

const server = sdkServer(createServer, {
  authInfo: ({ user }) => ({ token: user.token, clientId: 'page', scopes: [], extra: { id: user.id } }),
  sessions: { owner: ({ user }) => user.id }
})

const app = Fastify().decorateRequest('user', null)
await app.register(cors, {
  origin: [pageOrigin],
  methods: ['POST', 'GET', 'DELETE'],
  exposedHeaders: ['Mcp-Session-Id', 'WWW-Authenticate', 'Retry-After']
})
await app.register(rateLimit, { global: false, max: 60, timeWindow: '1 minute', keyGenerator: ({ user, ip }) => user?.id ?? ip })
// In this order, wrong tokens are counted too, by address.
const onRequest = [identify, app.rateLimit(), requireUser]
await app.register(mcpEra, { ...server.legs, allowedOrigins: [pageOrigin], routeOptions: { onRequest } })

app.addHook('onClose', () => site.close())
const url = await listen(app)
for (const [token, { id }] of tokens) console.log(`As ${id}: ${pageOrigin}/#${new URLSearchParams({ url, token })}`)
