import type { FastifyInstance } from 'fastify'
import { type SharedSchemas, UnresolvedReference } from '../../schema/references.js'

/**
 * The part of a definition that needs the app: its shared schemas and its logger. A server can be
 * defined before it is registered, and can gain tools while it runs.
 */
export class Boot {
  readonly #legs = new Set<FastifyInstance>()
  readonly #waiting = new Set<(leg: FastifyInstance) => void>()
  /** One of the legs whose app has booted, if there is any. */
  #readyLeg: FastifyInstance | undefined

  get isReady (): boolean {
    return this.#readyLeg !== undefined
  }

  attach (leg: FastifyInstance): void {
    this.#legs.add(leg)
    leg.addHook('onReady', async () => {
      for (const work of this.#waiting) {
        work(leg)
        this.#waiting.delete(work)
      }
      this.#readyLeg = leg
    })
    leg.addHook('onClose', async () => {
      this.#legs.delete(leg)
      if (this.#readyLeg === leg) this.#readyLeg = this.#legs.values().next().value
    })
  }

  warn (message: string): void {
    if (this.#readyLeg === undefined) this.#waiting.add(({ log }) => log.warn(message))
    else this.#readyLeg.log.warn(message)
  }

  /**
   * Runs `build` at once, so that a mistake throws where it was made. If it lacks a schema that the
   * app may yet bring, it runs again at boot. What it made can be read once the app is ready.
   */
  withSchemas<Built> (build: (shared: SharedSchemas) => Built): () => Built {
    let built: Built
    const run = (): void => {
      const stores = Array.from(this.#legs, (leg) => Object.entries(leg.getSchemas()))
      built = build(Object.fromEntries(stores.flat()))
    }
    try {
      run()
    } catch (error) {
      const lacksSchema = (error as Error).cause instanceof UnresolvedReference
      if (!lacksSchema || this.#readyLeg !== undefined) throw error
      this.#waiting.add(run)
    }
    return () => built
  }
}
