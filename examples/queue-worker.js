// Does the work of queue-server.js. If it is killed, BullMQ gives its job to another worker.
import { setTimeout as sleep } from 'node:timers/promises'
import { Worker } from 'bullmq'
import { redisTasks } from 'fastify-mcp-era/redis'
import { Redis } from 'ioredis'

const client = new Redis(process.env.REDIS_URL ?? 'redis://127.0.0.1:6379', { maxRetriesPerRequest: null })
// BullMQ takes 30 seconds to notice a dead worker by default.
const options = { connection: client, lockDuration: 2000, stalledInterval: 1000 }

const tasks = redisTasks(client, { prefix: 'reports:', log: console })
const worker = new Worker('reports', async ({ data: { taskId, pages } }) => {
  const task = await tasks.handle(taskId)
  for (let page = 1; page <= pages && !task.signal.aborted; page++) {
    await task.status(`Writing page ${page}`)
    await sleep(100)
  }
  await task.complete({ content: [{ type: 'text', text: `Wrote ${pages} pages.` }] })
}, options)

// A job that BullMQ has given up would otherwise leave its task working until it expires.
worker.on('failed', async (job) => {
  if (job?.finishedOn === undefined) return
  const task = await tasks.handle(job.data.taskId).catch(console.error)
  await task?.fail({ code: -32603, message: 'The report could not be written.' })
})

async function close () {
  await worker.close()
  await tasks.close()
  client.disconnect()
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, close)
await worker.waitUntilReady()
console.log('Waiting for jobs')
