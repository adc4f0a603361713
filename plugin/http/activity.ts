/** Counts work of one kind, so that a shutdown can wait for it. */
export class Activity {
  count = 0
  #onIdle: (() => void) | undefined

  begin (): void {
    this.count++
  }

  end (): void {
    if (--this.count === 0) this.#onIdle?.()
  }

  /** Resolves when no work is left, or after `ms` at the latest. */
  async whenIdle (ms: number): Promise<void> {
    if (this.count === 0) return
    let timer: NodeJS.Timeout | undefined
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve
      timer = setTimeout(resolve, ms)
    })
    clearTimeout(timer)
  }
}
