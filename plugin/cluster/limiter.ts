/** Runs only so many tasks at a time, in the order in which they came. */
export class Limiter {
  readonly #waiting: Array<() => void> = []

  constructor (private free: number) {}

  get waiting (): number {
    return this.#waiting.length
  }

  async run<Result> (task: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--
    else await new Promise<void>((resolve) => this.#waiting.push(resolve))
    try {
      return await task()
    } finally {
      const next = this.#waiting.shift()
      if (next === undefined) this.free++
      else next()
    }
  }
}
