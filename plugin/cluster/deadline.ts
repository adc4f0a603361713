const TICKS = 4

/**
 * Rejects unless `work` settles within `ms`. The time is counted in ticks, so that a pause of this
 * process uses up only one. A single timer, as in ioredis's `commandTimeout`, fires after a pause
 * before Node reads the reply that has long been waiting.
 */
export function withDeadline<Result> (work: Promise<Result>, ms: number): Promise<Result> {
  return new Promise((resolve, reject) => {
    let ticks = 0
    const timer = setInterval(() => {
      if (++ticks < TICKS) return
      clearInterval(timer)
      reject(new Error(`No answer came through Redis within ${ms} ms.`))
    }, ms / TICKS)
    work.then(resolve, reject).finally(() => clearInterval(timer))
  })
}
