import type { RedisConnections } from './connections.js'

/** What INFO says about whether Redis keeps its data. https://redis.io/commands/info/ */
export interface ServerInfo {
  /** Changes with each start of Redis, and so with each failover. */
  runId: string | undefined
  evictedKeys: number
  /** Set only if Redis may evict keys. */
  evictionPolicy: string | undefined
}

export async function readServerInfo (redis: RedisConnections): Promise<ServerInfo> {
  const text = await redis.command((commands) => commands.info())
  const lines = text.split('\r\n').map((line) => line.split(':', 2) as [string, string])
  const fields = new Map(lines)
  const policy = fields.get('maxmemory_policy')
  const mayEvict = fields.get('maxmemory') !== '0' && policy !== 'noeviction'
  return {
    runId: fields.get('run_id'),
    evictedKeys: Number(fields.get('evicted_keys')),
    evictionPolicy: mayEvict ? policy : undefined
  }
}
