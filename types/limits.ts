/** Limits on counts. Each server has its own. */
export interface CountLimits {
  /** Open `subscriptions/listen` streams of an endpoint. Default: 10,000. */
  listenStreams: number
  /** Calls in flight on one session. Default: 1,000. */
  callsPerSession: number
  /** Processes of a `stdioServer`. Default: 50. */
  processes: number
  /**
   * Values in the arguments of one call to an SDK server, whose schema library may make an issue
   * of each. Default: one for every 1.5 KiB of the heap, and at most 1,000,000.
   */
  argumentValues: number
}

/**
 * Limits on bytes. All servers of a process share one heap, so they share these too. Where running
 * servers set different values, the smallest holds. The defaults are shares of the heap's limit.
 */
export interface ByteLimits {
  /** What waits for a reader or for Redis. Default: a quarter, and at most 256 MiB. */
  unsentBytes: number
  /** The events that sessions keep for resuming. Default: a twelfth, and at most 128 MiB. */
  eventLogBytes: number
  /** Calls that wait for the answer to a question. Default: a sixth. */
  waitingCallBytes: number
  /** The SDK servers of sessions and owners, each by an estimate. Default: a third. */
  liveServerBytes: number
  /** The requests that listen streams and running tasks keep. Default: a quarter. */
  keptRequestBytes: number
  /** The results of tasks, where there is no cluster to store them. Default: an eighth. */
  taskResultBytes: number
}

export interface Limits extends CountLimits, ByteLimits {}
