import { INVALID_REQUEST } from '../../protocol/codes.js'
import { METHODS_THAT_MAY_ASK, missingCapability } from '../../protocol/input-requests.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import type { HandlerContext } from './context.js'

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
      'can ask for only in protocol revision 2026-07-28 and later. To ask older clients, it ' +
      'needs the "sessions" option.')
  }
  const missing = missingCapability(requests, clientCapabilities)
  if (missing !== undefined) throw missing
}
