// An instance with a server of SDK 1.x, for modern-calls.test.js to kill. It takes REDIS_PORT and SHARED.
import Fastify from 'fastify'
import { Redis } from 'ioredis'
import mcpEra from 'fastify-mcp-era'
import { redisCluster } from 'fastify-mcp-era/redis'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { listen } from '../../examples/listen.js'
import { NAME_FORM, oldFactory } from '../support/old-server.js'

async function run (_args, _extra, server) {
  await server.elicitInput({ message: '?', requestedSchema: NAME_FORM })
  return new Promise(() => console.log('running'))
}

const cluster = redisCluster(new Redis({ host: '127.0.0.1', port: Number(process.env.REDIS_PORT), lazyConnect: true }))
const server = sdkServer(oldFactory({ run }), { shared: process.env.SHARED || false, cluster, sessions: { owner: ({ headers }) => headers['x-user'] } })
await listen(Fastify().register(mcpEra, server.legs))
