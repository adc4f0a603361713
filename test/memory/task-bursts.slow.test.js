// Many tasks with large results end at once, in a process whose heap is capped.
import t from 'tap'
import { until } from '../support/http.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { taskClient } from '../support/tasks.js'
import { startServer } from './bursts.js'

t.setTimeout(300_000)

for (const place of ['memory', 'Redis', 'a Redis that pauses']) {
  t.test(`600 tasks in ${place} end together`, place === 'memory' ? {} : needs('redis-server'), async (t) => {
    const redis = place === 'memory' ? undefined : await startRedis(t)
    const client = taskClient((await startServer(t, 512, { redisPort: redis?.port })).url)
    const begin = async (args) => (await client.call('large', { size: 1e6, isShared: true, ...args })).last.result.taskId
    const ids = []
    while (ids.length < 600) ids.push(await begin({ together: 600 }))
    if (place.endsWith('pauses')) await redis.client.client('PAUSE', 4000)
    const counts = { completed: 0, failed: 0 }
    for (const id of ids) {
      counts[(await until(async () => {
        const task = await client.get(id)
        return task?.status !== 'working' && task
      }, 60_000)).status]++
    }
    t.equal(counts.completed + counts.failed, 600)
    t.ok(counts.completed > 40, JSON.stringify(counts))
  })
}
