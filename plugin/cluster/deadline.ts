const TICKS = 4

/**
 * Rejects unless `work` settles within `ms`. The time is counted in ticks, so that a pause of this
 * process uses up only one. A single timer, as in ioredis's `commandTimeout`, fires after a pause
 * before Node reads the reply that has long been waiting. The time starts anew whenever `progress`
 * gives another number.
 */
export function withDeadline<Result> (
  work: Promise<Result>, ms: number, progress = (): number => 0
): Promise<Result> {
  return new Promise((resolve, reject) => {
    let ticks = 0
    let seen = progress()
    const timer = setInterval(() => {
      ticks = progress() === seen ? ticks + 1 : 0
      seen = progress()
      if (ticks < TICKS) return
      clearInterval(timer)
      reject(new Error(`No answer came through Redis within ${ms} ms.`))
    }, ms / TICKS)
    work.then(resolve, reject).finally(() => clearInterval(timer))
  })
}
