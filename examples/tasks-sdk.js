// The SDK's tasks extension on this package's store. With REDIS_URL, any instance answers for a task.
import { setTimeout as sleep } from 'node:timers/promises'
import { McpServer } from '@modelcontextprotocol/server'
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { redisCluster } from 'fastify-mcp-era/redis'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { Redis } from 'ioredis'
import { z } from 'zod'
import { listen } from './listen.js'

const { REDIS_URL } = process.env
const cluster = REDIS_URL && redisCluster(new Redis(REDIS_URL, { lazyConnect: true }))
const inputSchema = z.object({ pages: z.number().int().min(1).max(1000) })

async function writeReport (pages, { signal, status }) {
  for (let page = 1; page <= pages; page++) {
    await status(`Writing page ${page}`)
    await sleep(100, undefined, { signal })
  }
  return { content: [{ type: 'text', text: `Wrote ${pages} pages.` }] }
}

const server = sdkServer(() => {
  const tasks = new TasksExtension(server.tasks, { defaultPollIntervalMs: 500 })
  const mcp = new McpServer({ name: 'reports', version: '1.0.0' }, { extensions: [tasks] })
  mcp.registerTool('report', { inputSchema }, async ({ pages }, context) => {
    const task = await tasks.create(context)
    const handle = server.tasks.handle(task.taskId)
    writeReport(pages, handle).then(handle.complete, handle.fail)
    return task
  })
  return mcp
}, { cluster })

const app = Fastify({ logger: { level: 'warn' } })
await app.register(mcpEra, server.legs)
await listen(app)
