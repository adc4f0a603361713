import type { Era } from '../../types/classify.js'
import { INVALID_PARAMS, RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { Call } from '../session/call.js'
import type { Connection, Engine } from '../session/engine.js'
import { attempt } from './attempt.js'
import type { Boot } from './boot.js'
import { HandlerContext } from './context.js'
import type { Registry } from './registry.js'
import type { ResultEncoder } from './results.js'

/** Answers calls from a registry. It keeps nothing between them, so one connection serves all. */
export function typedEngine (registry: Registry, results: ResultEncoder, boot: Boot): Engine {
  function answer (call: Call): void {
    const context = new HandlerContext(call)
    const succeed = (returned: unknown): void => {
      const result = context.withQuestions(returned)
      call.succeed(results.encode(context, result), result)
    }
    const fail = (error: unknown): void => call.fail(errorForEra(context.era, error))
    attempt(
      () => {
        context.readRetry()
        return registry.run(context)
      },
      succeed,
      (error) => context.isAsking ? attempt(() => {}, succeed, fail) : fail(error)
    )
  }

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
      return registry.catalog.hasTasks
    },
    attach: (leg) => boot.attach(leg),
    screen: (messages, viewer) => registry.catalog.screen(messages, viewer),
    configOf: (request) => registry.catalog.configOf(request),
    open: () => connection
  }
}

export function errorForEra (era: Era, error: unknown): unknown {
  if (era !== 'modern' || !(error instanceof JsonRpcError)) return error
  if (error.code === RESOURCE_NOT_FOUND) {
    return new JsonRpcError(INVALID_PARAMS, error.message, error.data)
  }
  if (error.code !== URL_ELICITATION_REQUIRED) return error
  return new Error('The modern era forbids error -32042. Return input_required with an ' +
    'elicitation/create request of mode "url".', { cause: error })
}
