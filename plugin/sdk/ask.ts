import type { JsonObject } from '../protocol/json.js'
import { ask, type MessageTarget, type ServerResponse } from '../session/call-group.js'
import type { Caller } from '../session/caller.js'
import type { LegSettings } from '../session/engine.js'

/** The settings for calls that the engine makes itself, which are neither counted nor traced. */
export function quietLeg (leg: LegSettings): LegSettings {
  return { ...leg, running: { calls: 0 }, hooks: { tracer: undefined } }
}

export function askQuietly (
  target: MessageTarget, leg: LegSettings, caller: Caller, method: string, params: JsonObject
): Promise<ServerResponse> {
  return ask(target, quietLeg(leg), caller, { id: 0, method, params })
}
