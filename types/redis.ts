export interface RedisClusterOptions {
  /** Begins every key and channel. Instances of one server share it. Default: `mcp:`. */
  prefix?: string
  /**
   * Milliseconds that a Redis command may take. An instance that is silent for five times this
   * counts as gone. Default: 1,000.
   */
  timeout?: number
}
