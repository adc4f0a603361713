import { isThenable } from '../../protocol/json.js'
import type { Call } from '../../sessions/call.js'
import type { Connection, Engine } from '../../sessions/engine.js'
import type { Boot } from './boot.js'
import { HandlerContext } from './context.js'
import { errorForEra } from './errors.js'
import type { Registry } from './registry.js'
import type { ResultEncoder } from './results.js'

/** Answers calls from a registry. It keeps nothing between them, so one connection serves all. */
export function typedEngine (
  registry: Registry, results: ResultEncoder, boot: Boot, name: string
): Engine {
  function answer (call: Call): void {
    const context = new HandlerContext(call)
    try {
      context.readRetry()
      const returned = registry.run(context)
      if (!isThenable(returned)) return succeed(context, returned)
      Promise.resolve(returned)
        .then((value) => succeed(context, value), (error: unknown) => stop(context, error))
    } catch (error) {
      stop(context, error)
    }
  }

  function succeed (context: HandlerContext, returned: unknown): void {
    try {
      const result = context.withQuestions(returned)
      context.call.succeedWith(result, () => results.encode(context, result),
        (error) => fail(context, error))
    } catch (error) {
      fail(context, error)
    }
  }

  /** `elicit` stops a handler by throwing, and the result is then its questions. */
  function stop (context: HandlerContext, error: unknown): void {
    if (context.isAsking) succeed(context, undefined)
    else fail(context, error)
  }

  const { catalog } = registry
  const screen: Engine['screen'] = (messages, viewer) => catalog.screen(messages, viewer)
  const connection: Connection = { call: answer, receive () {}, close () {} }
  return {
    takesBatchesInAnyRevision: false,
    needsAuthInfo: false,
    isStateless: true,
    get methodBeforeListen () {
      const method = 'subscriptions/listen'
      return registry.hasMethod('modern', method) ? undefined : method
    },
    get hasTasks () {
      return catalog.hasTasks
    },
    get screen () {
      return catalog.hasScopes ? screen : undefined
    },
    attach: (leg) => boot.attach(leg),
    configOf: (request) => catalog.configOf(request),
    nameFor: async () => name,
    open: () => connection
  }
}

function fail ({ call, era }: HandlerContext, error: unknown): void {
  call.fail(errorForEra(era, error))
}
