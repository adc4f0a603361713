import type { FastifyBaseLogger } from 'fastify'
import type { CallInfo, ServerHooks } from '../../types/server.js'
import { logError } from '../endpoint/log-error.js'
import { InvalidOption } from '../options/errors.js'
import { isThenable } from '../protocol/json.js'
import type { AroundCall } from '../sessions/engine.js'
import type { WatchedCall } from './watched-call.js'

type HookLists = { [Name in keyof ServerHooks]: Array<ServerHooks[Name]> }

/** What `fastify-mcp-era/otel` needs beyond the public hooks. */
export interface Tracer {
  /** Runs for each call ahead of every `preCall` hook, on the instance that received it. */
  start (call: WatchedCall): void
  /** Wraps the start of a handler, on the instance that runs it. */
  around: AroundCall
}

/** The hooks of one server. */
export class Hooks {
  readonly lists: HookLists = { preCall: [], onCallEnd: [], onSessionStart: [], onSessionEnd: [] }
  tracer: Tracer | undefined
  /** While this is false, a call costs nothing for hooks. */
  watchesCalls = false

  add<Name extends keyof ServerHooks> (name: Name, hook: ServerHooks[Name]): void {
    if (!Object.hasOwn(this.lists, name) || typeof hook !== 'function') {
      const names = Object.keys(this.lists).join(', ')
      throw new InvalidOption(`addHook takes a name and a function. The names are: ${names}.`)
    }
    this.lists[name].push(hook)
    this.watchesCalls ||= name === 'preCall' || name === 'onCallEnd'
  }

  /** Runs the `preCall` hooks in turn. It returns a promise only if one of them does. */
  preCall (call: CallInfo, from = 0): Promise<unknown> | undefined {
    const { preCall } = this.lists
    for (let index = from; index < preCall.length; index++) {
      const pending = preCall[index]?.(call)
      if (isThenable(pending)) {
        return Promise.resolve(pending).then(() => this.preCall(call, index + 1))
      }
    }
  }
}

/** Runs hooks that only observe. Nothing waits for them, and their errors are only logged. */
export function runObservers<Value> (
  hooks: Array<(value: Value) => unknown>, value: Value, log: FastifyBaseLogger
): void {
  for (const hook of hooks) {
    try {
      const pending = hook(value)
      if (isThenable(pending)) pending.then(undefined, (error) => logHookError(log, error))
    } catch (error) {
      logHookError(log, error)
    }
  }
}

function logHookError (log: FastifyBaseLogger, error: unknown): void {
  logError(log, error, 'MCP hook failed')
}
