import t from 'tap'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { clusterAt } from '../support/tasks.js'
import { checkIsolation } from './property.js'
import { serve, SERVERS } from './servers.js'

t.setTimeout(120_000)

for (const kind of Object.keys(SERVERS)) {
  t.test(`${kind}: callers stay apart when their requests go to two instances in turn`, needs('redis-server'), async (t) => {
    const redis = await startRedis(t)
    const instance = () => serve(t, kind, { cluster: clusterAt(redis, 5000) })
    const [one, other] = [await instance(), await instance()]
    await t.resolves(checkIsolation({ ...one, urls: [...one.urls, ...other.urls] }))
  })
}
