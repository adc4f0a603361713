// https://github.com/open-telemetry/semantic-conventions-genai/blob/main/docs/gen-ai/mcp.md#metrics
import {
  type Attributes, type Context, type Histogram, type MeterProvider, metrics
} from '@opentelemetry/api'

/** The name under which spans and metrics are reported. */
export const SCOPE = 'fastify-mcp-era'

const BUCKETS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]

/** A session that moves to another instance never ends here, so its entry has to give way. */
const MAX_SESSIONS = 100_000

interface Histograms { provider: MeterProvider, operation: Histogram, session: Histogram }

/** The two duration metrics of a server. */
export class Durations {
  readonly #sessions = new Map<string, { startedAt: number, attributes?: Attributes }>()
  #histograms: Histograms | undefined

  constructor (private readonly ownProvider: MeterProvider | undefined) {}

  recordCall (milliseconds: number, attributes: Attributes, inside: Context | undefined): void {
    this.#current().operation.record(milliseconds / 1000, attributes, inside)
  }

  startSession (id: string): void {
    this.#sessions.set(id, { startedAt: performance.now() })
    if (this.#sessions.size <= MAX_SESSIONS) return
    const [oldest] = this.#sessions.keys()
    this.#sessions.delete(oldest as string)
  }

  /** Takes the attributes of the `initialize` that began the session. */
  describeSession (id: string, attributes: Attributes): void {
    const session = this.#sessions.get(id)
    if (session !== undefined) session.attributes ??= attributes
  }

  endSession (id: string): void {
    const session = this.#sessions.get(id)
    // The session began on another instance, so its age is not known here.
    if (session === undefined) return
    this.#sessions.delete(id)
    const seconds = (performance.now() - session.startedAt) / 1000
    this.#current().session.record(seconds, session.attributes)
  }

  /** Unlike a tracer, a meter that was made before the app registered its provider stays mute. */
  #current (): Histograms {
    const provider = this.ownProvider ?? metrics.getMeterProvider()
    if (this.#histograms?.provider !== provider) this.#histograms = createHistograms(provider)
    return this.#histograms
  }
}

function createHistograms (provider: MeterProvider): Histograms {
  const meter = provider.getMeter(SCOPE)
  const create = (name: string, description: string): Histogram => meter.createHistogram(name, {
    description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS }
  })
  return {
    provider,
    operation: create('mcp.server.operation.duration', 'Time from an MCP request to its response'),
    session: create('mcp.server.session.duration', 'Lifetime of an MCP session')
  }
}
