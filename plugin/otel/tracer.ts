import {
  type Context, context, type Span, SpanKind, SpanStatusCode, trace, type Tracer as SpanFactory
} from '@opentelemetry/api'
import type { InstrumentOptions } from '../../types/otel.js'
import type { Call, Handler } from '../call/call.js'
import type { Tracer } from '../call/chain.js'
import type { Result } from '../call/result.js'
import { logError } from '../endpoint/log-error.js'
import {
  contentAttributes, endAttributes, metricAttributes, sessionAttributes, startAttributes
} from './attributes.js'
import { type Durations, SCOPE } from './durations.js'
import { type Ending, endingOf, keepResponseOf } from './ending.js'
import { KnownNames, spanName } from './known-names.js'
import { carryToHome, parentOf, relayedContext } from './propagation.js'

const SPAN_OF_CALL = Symbol('span of the MCP call')

/** Keeps one span for each call, from its arrival to its end. */
export class CallTracer implements Tracer {
  readonly #spanFactory: SpanFactory
  readonly #names = new KnownNames()
  readonly #started = new WeakMap<Call, { span: Span, inside: Context }>()

  constructor (private readonly options: InstrumentOptions, private readonly durations: Durations) {
    this.#spanFactory = (options.tracerProvider ?? trace).getTracer(SCOPE)
  }

  start (call: Call): void {
    keepResponseOf(call)
    try {
      const { parent, links } = parentOf(call.message)
      const options = { kind: SpanKind.SERVER, attributes: startAttributes(call), links }
      const span = this.#spanFactory.startSpan(spanName(this.#names.of(call)), options, parent)
      const inside = trace.setSpan(parent, span).setValue(SPAN_OF_CALL, span)
      this.#started.set(call, { span, inside })
      carryToHome(call, inside)
    } catch (error) {
      // A sampler, a span processor or a propagator has thrown. The call goes on without it.
      logError(call.log, error, 'MCP tracing failed')
    }
  }

  around (call: Call, handler: Handler): Result | Promise<Result> {
    let hasRun = false
    try {
      const { span, inside = relayedContext(call.message) } = this.#started.get(call.original) ?? {}
      // A middleware may have begun a span of its own inside the call's.
      const isInside = span !== undefined && context.active().getValue(SPAN_OF_CALL) === span
      return context.with(isInside ? context.active() : inside, () => {
        hasRun = true
        return handler(call)
      })
    } catch (error) {
      // An error of the call itself is for the server to answer. One from a propagator or the
      // context manager costs the handler only its parent span.
      if (hasRun) throw error
      return handler(call)
    }
  }

  /** It runs as an `onCallEnd` hook, so the server logs what it throws. */
  end (call: Call): void {
    const started = this.#started.get(call)
    const ending = endingOf(call)
    this.#names.learn(call)
    const names = this.#names.of(call)
    try {
      const attributes = metricAttributes(call, names, ending)
      this.durations.recordCall(call.elapsedTime, attributes, started?.inside)
      if (call.method === 'initialize' && call.sessionId !== undefined) {
        this.durations.describeSession(call.sessionId, sessionAttributes(call, ending))
      }
    } finally {
      if (started !== undefined) this.#endSpan(started.span, spanName(names), call, ending)
    }
  }

  #endSpan (span: Span, name: string, call: Call, ending: Ending): void {
    try {
      if (!span.isRecording()) return
      span.updateName(name)
      span.setAttributes(endAttributes(call, ending))
      if (ending.errorType !== undefined) {
        span.setStatus({ code: SpanStatusCode.ERROR, message: ending.message })
      }
      if (ending.exception !== undefined) span.recordException(ending.exception)
      span.setAttributes(contentAttributes(call, this.options))
    } finally {
      span.end()
    }
  }
}
