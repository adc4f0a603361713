import type { FastifyBaseLogger } from 'fastify'
import type { RedisTasks } from '../../types/redis.js'
import { quote } from '../protocol/json.js'
import { Tasks } from '../tasks/tasks.js'
import type { RedisConnections } from './connections.js'
import { RedisMember } from './member.js'

const ignore = (): void => {}

export const NO_LOG = { info: ignore, warn: ignore, error: ignore } as unknown as FastifyBaseLogger

/** Joins a cluster as an instance that serves no requests, and so hears of each cancellation. */
export function taskWorker (redis: RedisConnections): RedisTasks {
  const member = new RedisMember(redis, { onEvent: ignore, onEndSessions: ignore })
  const tasks = new Tasks({ cluster: member, log: redis.log })
  let starting: Promise<void> | undefined
  return {
    async handle (taskId) {
      await (starting ??= member.start())
      // It watches before it reads, so that no change can come between the two.
      const run = tasks.handle(taskId)
      const record = await tasks.ledger.read(taskId)
      run.see(taskId, record)
      if (record !== undefined) return run
      throw new Error(`There is no task ${quote(String(taskId))} under ${quote(redis.prefix)}. ` +
        'It has expired, or the server has another prefix or path.')
    },
    async close () {
      await starting
      await tasks.close()
      await member.leave()
    }
  }
}
