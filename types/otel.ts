import type { MeterProvider, TracerProvider } from '@opentelemetry/api'

export interface InstrumentOptions {
  /** Puts a tool call's arguments on its span. They may hold secrets. Default: `false`. */
  recordArguments?: boolean
  /** Puts a successful tool call's result on its span. It may hold secrets. Default: `false`. */
  recordResults?: boolean
  /** Default: the global one. */
  tracerProvider?: TracerProvider
  /** Default: the global one. */
  meterProvider?: MeterProvider
}
