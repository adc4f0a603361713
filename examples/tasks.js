// A typed tool that runs as a task. With REDIS_URL, any number of instances answer for it.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { redisCluster } from 'fastify-mcp-era/redis'
import { typedServer } from 'fastify-mcp-era/typed'
import { Redis } from 'ioredis'
import { listen } from './listen.js'

const { REDIS_URL } = process.env
const cluster = REDIS_URL && redisCluster(new Redis(REDIS_URL, { lazyConnect: true }))
const server = typedServer({ name: 'reports', version: '1.0.0' }, {
  cluster,
  tasks: { maxResultSize: 4 * 2 ** 20 },
  limits: { taskResultBytes: 64 * 2 ** 20 }
})
const input = Type.Object({ pages: Type.Integer({ minimum: 1, maximum: 1000 }) })

server.tool('report', { input, task: true }, async ({ pages }, { signal, progress }) => {
  for (let page = 1; page <= pages; page++) {
    await progress(page, pages, `Writing page ${page}`)
    await sleep(100, undefined, { signal })
  }
  return `Wrote ${pages} pages.`
})

server.tool('print', {
  input,
  task: 'required',
  prepare: async (args, { elicit }) => {
    const { content } = await elicit('Which printer?', Type.Object({ printer: Type.String() }))
    return { ...args, printer: content?.printer ?? 'the default printer' }
  }
}, async ({ pages, printer }, { elicit }) => {
  const { action } = await elicit('The tray is empty. Go on when it is full.', Type.Object({}))
  return action === 'accept' ? `Printed ${pages} pages on ${printer}.` : 'Stopped.'
})

const app = Fastify({ logger: { level: 'warn' } })
await app.register(mcpEra, server.legs)
await listen(app)
