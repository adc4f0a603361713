// https://github.com/open-telemetry/semantic-conventions-genai/blob/main/docs/gen-ai/mcp.md
import type { InstrumentOptions } from '../../types/otel.js'
import type { Server } from '../../types/server.js'
import type { Call } from '../call/call.js'
import { aBoolean, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import { insides } from '../server/server.js'
import { Durations } from './durations.js'
import { CallTracer } from './tracer.js'

export type { InstrumentOptions }

function aProviderWith (method: string): Rule {
  const test = (value: unknown): boolean => typeof objectOrEmpty(value)[method] === 'function'
  return [test, `an OpenTelemetry provider, with ${method}()`]
}

const RULES = {
  recordArguments: aBoolean,
  recordResults: aBoolean,
  tracerProvider: aProviderWith('getTracer'),
  meterProvider: aProviderWith('getMeter')
}

/**
 * Gives each call of a server an OpenTelemetry span, and measures its calls and sessions.
 *
 * @example
 * const server = sdkServer(createServer)
 * instrument(server)
 */
export function instrument (server: Server, options: InstrumentOptions = {}): void {
  const chain = insides.get(server)?.chain
  if (chain === undefined) {
    throw new InvalidOption('instrument takes what sdkServer or typedServer returns.')
  }
  checkOptions('instrument', options, RULES)
  if (chain.tracer !== undefined) throw new InvalidOption('this server is already instrumented.')

  const durations = new Durations(options.meterProvider)
  const tracer = chain.tracer = new CallTracer(options, durations)
  chain.addHook('onCallEnd', (call) => tracer.end(call as Call))
  chain.addHook('onSessionStart', ({ id }) => durations.startSession(id))
  chain.addHook('onSessionEnd', ({ id }) => durations.endSession(id))
}
