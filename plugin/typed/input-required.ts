import { INVALID_PARAMS, INVALID_REQUEST, MISSING_CAPABILITY } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { HandlerContext } from './context.js'

const MAY_ASK = ['tools/call', 'prompts/get', 'resources/read']

/** Checks the fields of a retry, so that the context's types hold. */
export function checkRetry ({ params: { inputResponses, requestState } }: HandlerContext): void {
  if (inputResponses !== undefined && !isObject(inputResponses)) throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/inputResponses must be object')
  if (requestState !== undefined && typeof requestState !== 'string') throw new JsonRpcError(INVALID_PARAMS, 'Invalid params: params/requestState must be string')
}

/** Throws if this call cannot be answered with this `input_required` result. */
export function checkInputRequired ({ inputRequests, requestState }: JsonObject, { call: { message }, clientCapabilities }: HandlerContext): void {
  const requests = Object.values(objectOrEmpty(inputRequests)).map(objectOrEmpty)
  if (!MAY_ASK.includes(message.method)) throw new Error(`Only ${MAY_ASK.join(', ')} can answer with input_required.`)
  if (requests.length === 0 && typeof requestState !== 'string') throw new Error('input_required needs inputRequests or requestState.')
  if (clientCapabilities === undefined) {
    throw new JsonRpcError(INVALID_REQUEST, 'This request needs more input, which this server can ask for only in protocol revision 2026-07-28 and later.')
  }
  const requiredCapabilities: JsonObject = {}
  for (const { method, params } of requests) {
    const capability = String(method).split('/')[0] as string
    const declared = clientCapabilities[capability]
    const feature = featureOf(capability, objectOrEmpty(params), objectOrEmpty(declared))
    if (feature !== undefined && objectOrEmpty(declared)[feature] === undefined) requiredCapabilities[capability] = { [feature]: {} }
    else if (!isObject(declared)) requiredCapabilities[capability] ??= {}
  }
  const missing = Object.keys(requiredCapabilities).join(', ')
  if (missing !== '') throw new JsonRpcError(MISSING_CAPABILITY, `The client lacks a capability that this request needs: ${missing}`, { requiredCapabilities })
}

/** The part of a capability that a request needs, if any. An `elicitation` that names no mode means forms. */
function featureOf (capability: string, params: JsonObject, declared: JsonObject): string | undefined {
  if (capability === 'sampling') return params.tools === undefined ? undefined : 'tools'
  if (params.mode === 'url') return 'url'
  return declared.url === undefined ? undefined : 'form'
}
