// One of many instances. Start two, with SOCKET=/tmp/mcp-1.sock and SOCKET=/tmp/mcp-2.sock, behind nginx.conf.
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { createServer } from './calculator.js'
import { drainable } from './drain.js'
import { listen } from './listen.js'

import { redisCluster } from 'fastify-mcp-era/redis'
import { Redis } from 'ioredis'

const client = new Redis(process.env.REDIS_URL ?? 'redis://127.0.0.1:6379', { lazyConnect: true })
const server = sdkServer(createServer, { cluster: redisCluster(client, { prefix: 'calc:' }) })

const app = Fastify({ logger: { level: 'warn' } })
app.addHook('onSend', async (_request, reply) => { reply.header('x-instance', process.pid) })
const drainAndClose = drainable(app, { socket: process.env.SOCKET })
await app.register(mcpEra, server.legs)
await listen(app, drainAndClose)
