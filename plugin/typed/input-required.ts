// A modern server asks its client for input by answering `input_required`, and the client retries.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr

import { INVALID_REQUEST, MISSING_CAPABILITY } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { HandlerContext } from './context.js'

const METHODS_THAT_MAY_ASK = ['tools/call', 'prompts/get', 'resources/read']

/** Throws if this call cannot be answered with this `input_required` result. */
export function checkInputRequired (result: JsonObject, context: HandlerContext): void {
  const { call, clientCapabilities } = context
  const requests = Object.values(objectOrEmpty(result.inputRequests)).map(objectOrEmpty)
  if (!METHODS_THAT_MAY_ASK.includes(call.message.method)) {
    throw new Error(`Only ${METHODS_THAT_MAY_ASK.join(', ')} can answer with input_required.`)
  }
  if (requests.length === 0 && typeof result.requestState !== 'string') {
    throw new Error('input_required needs inputRequests or requestState.')
  }
  if (clientCapabilities === undefined) {
    throw new JsonRpcError(INVALID_REQUEST, 'This request needs more input, which this server ' +
      'can ask for only in protocol revision 2026-07-28 and later.')
  }
  const requiredCapabilities = missingCapabilities(requests, context)
  const missing = Object.keys(requiredCapabilities).join(', ')
  if (missing === '') return
  const message = `The client lacks a capability that this request needs: ${missing}`
  throw new JsonRpcError(MISSING_CAPABILITY, message, { requiredCapabilities })
}

/** A server may only ask for the kinds of input that the client has declared. */
export function missingCapabilities (
  requests: JsonObject[], { clientCapabilities = {} }: HandlerContext
): JsonObject {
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
  return requiredCapabilities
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
