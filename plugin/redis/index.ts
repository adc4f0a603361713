import type { Redis } from 'ioredis'
import type { RedisClusterOptions } from '../../types/redis.js'
import type { Cluster } from '../../types/server.js'
import { aDuration, aString, checkOptions } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { JoinableCluster } from '../session/cluster.js'
import { RedisConnections } from './connections.js'
import { RedisMember } from './member.js'

/**
 * Lets instances behind a round-robin balancer share sessions and notifications.
 *
 * @example
 * sdkServer(factory, { cluster: redisCluster(new Redis(process.env.REDIS_URL)) })
 */
export function redisCluster (client: Redis, options: RedisClusterOptions = {}): Cluster {
  // A client of node-redis has `duplicate` too, so ioredis is recognized by `defineCommand`.
  if (typeof objectOrEmpty(client).defineCommand !== 'function' || client.isCluster) {
    throw new InvalidOption('redisCluster takes a Redis client of ioredis, for one server or for ' +
      'Sentinel. Redis Cluster is not supported.')
  }
  checkOptions('redisCluster', options, { prefix: aString, timeout: aDuration })
  const { prefix = 'mcp:', timeout = 1000 } = options
  const cluster: JoinableCluster = {
    [Symbol.toStringTag]: 'McpCluster',
    join (path, log, listener) {
      // With the path in the prefix, the endpoints of one app share no sessions or notifications.
      const redis = new RedisConnections(client, `${prefix}${path}:`, timeout, log)
      return new RedisMember(redis, listener)
    }
  }
  return cluster
}

export type { RedisClusterOptions } from '../../types/redis.js'
