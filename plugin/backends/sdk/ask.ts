import type { JsonObject } from '../../protocol/json.js'
import { ask, type MessageTarget, type ServerResponse } from '../../sessions/call-group.js'
import type { Call } from '../../sessions/call.js'
import type { Caller } from '../../sessions/caller.js'
import type { LegSettings } from '../../sessions/engine.js'

/** No client can cancel such a request, and on a shared server every caller may wait for it. */
const PATIENCE_MS = 30_000

/** The settings for calls that the engine makes itself, which are neither counted nor traced. */
export function quietLeg (leg: LegSettings): LegSettings {
  return { ...leg, running: { calls: 0 }, hooks: { tracer: undefined } }
}

/** Rejects if the server closes, or does not answer in time. */
export function askQuietly (
  target: MessageTarget, leg: LegSettings, caller: Caller, method: string, params: JsonObject
): Promise<ServerResponse> {
  const call = (call: Call): void => {
    const timer = setTimeout(() => call.abort(), PATIENCE_MS).unref()
    call.onEnd = () => clearTimeout(timer)
    target.call(call)
  }
  return ask({ call, receive: target.receive }, quietLeg(leg), caller, { id: 0, method, params })
}
