// Hands its tasks to BullMQ, so that they outlive this instance. queue-worker.js does the work.
import { Type } from '@sinclair/typebox'
import { Queue } from 'bullmq'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { redisCluster } from 'fastify-mcp-era/redis'
import { typedServer } from 'fastify-mcp-era/typed'
import { Redis } from 'ioredis'
import { listen } from './listen.js'

const client = new Redis(process.env.REDIS_URL ?? 'redis://127.0.0.1:6379')
const cluster = redisCluster(client, { prefix: 'reports:' })
const server = typedServer({ name: 'reports', version: '1.0.0' }, { cluster })
const input = Type.Object({ pages: Type.Integer({ minimum: 1, maximum: 1000 }) })
const defaultJobOptions = { attempts: 3, backoff: 5000, removeOnComplete: true, removeOnFail: 100 }
const queue = new Queue('reports', { connection: client, defaultJobOptions })

server.tool('report', { input, task: 'required' }, ({ pages }, { handOff }) =>
  handOff((taskId) => queue.add('report', { taskId, pages })))

const app = Fastify({ logger: { level: 'warn' } })
app.addHook('onClose', async () => {
  await queue.close()
  client.disconnect()
})
await app.register(mcpEra, server.legs)
await listen(app)
