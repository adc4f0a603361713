import type { FastifyBaseLogger } from 'fastify'
import type { TaskReporter } from './tasks.js'

export interface RedisClusterOptions {
  /** Begins every key and channel. Servers with different names may share it. Default: `mcp:`. */
  prefix?: string
  /**
   * Milliseconds that a Redis command may take. An instance that is silent for five times this
   * counts as gone. Default: 1,000.
   */
  timeout?: number
}

/** `prefix` and `timeout` must be those of the server's `redisCluster`. */
export interface RedisTasksOptions extends RedisClusterOptions {
  /** The endpoint's whole path, as it was registered. Default: `/mcp`. */
  path?: string
  /** Is told of faults, as Pino or `console` can be. Default: none. */
  log?: Pick<FastifyBaseLogger, 'info' | 'warn' | 'error'>
}

export interface RedisTasks {
  /**
   * Rejects for an unknown task, and while Redis is down. If the task has ended, its `signal` has
   * aborted already.
   */
  handle (taskId: string): Promise<TaskReporter>
  /** Closes its connections and aborts its signals. The tasks stay as they are. */
  close (): Promise<void>
}
