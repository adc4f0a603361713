import { weigh } from '../limits/weight.js'
import type { Call } from './call.js'

/** Roughly what an open call holds beside its params, with its HTTP request and its stream. */
const CALL_OVERHEAD = 16 * 1024
/** So that the calls of a batch do not each go through all of it. */
const bodyWeights = new WeakMap<object, number>()

/**
 * What an open call keeps: the whole body that brought it, both as it was sent and parsed. Its
 * params may be a small part of that, as in a batch or behind a middleware, or a further copy.
 */
export function weighCall ({ original, params }: Call): number {
  const { request, sent } = original.caller
  const parsed = bodyWeights.get(sent) ?? weigh((request ?? sent).body)
  bodyWeights.set(sent, parsed)
  return CALL_OVERHEAD + parsed + Math.max(request?.mcpRawBody?.length ?? 0, weigh(params))
}
