// A modern server asks its client for input by answering `input_required`, and the client retries.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr

import { MISSING_CAPABILITY } from './codes.js'
import { JsonRpcError } from './json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from './json.js'

export const METHODS_THAT_MAY_ASK = ['tools/call', 'prompts/get', 'resources/read']
export const ELICIT_ACTIONS: unknown[] = ['accept', 'decline', 'cancel']

/** The error for requests that need a capability which the client has not declared, if any do. */
export function missingCapability (
  requests: JsonObject[], clientCapabilities: JsonObject
): JsonRpcError | undefined {
  const requiredCapabilities: JsonObject = {}
  for (const { method, params } of requests) {
    const capability = String(method).split('/')[0] as string
    const declared = clientCapabilities[capability]
    const feature = featureOf(capability, objectOrEmpty(params), objectOrEmpty(declared))
    if (feature !== undefined && objectOrEmpty(declared)[feature] === undefined) {
      requiredCapabilities[capability] = { [feature]: {} }
    } else if (!isObject(declared)) {
      requiredCapabilities[capability] ??= {}
    }
  }
  const missing = Object.keys(requiredCapabilities).join(', ')
  if (missing === '') return undefined
  const message = `The client lacks a capability that this request needs: ${missing}`
  return new JsonRpcError(MISSING_CAPABILITY, message, { requiredCapabilities })
}

/**
 * The part of a capability that a request needs, if any. A client that declares `elicitation` and
 * names no mode supports forms.
 * https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#capabilities
 */
function featureOf (
  capability: string, params: JsonObject, declared: JsonObject
): string | undefined {
  if (capability === 'sampling') {
    // https://modelcontextprotocol.io/specification/2026-07-28/client/sampling#tools-in-sampling
    return params.tools === undefined && params.toolChoice === undefined ? undefined : 'tools'
  }
  if (params.mode === 'url') return 'url'
  return declared.url === undefined ? undefined : 'form'
}
