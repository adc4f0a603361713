import {
  INVALID_PARAMS, RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED
} from '../../../protocol/codes.js'
import { METHODS_THAT_MAY_ASK, missingCapability } from '../../../protocol/input-requests.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import type { Call } from '../../../sessions/call.js'
import { clientOf } from './envelope.js'
import type { OldServer } from './old-server.js'
import { toInputRequest } from './questions.js'

const URL_KEY = 'url-'

/** Ends a modern call with a response of the handshake era. */
export function respondInModernEra (server: OldServer, call: Call, response: JsonObject): void {
  if (isObject(response.result)) return server.succeed(call, response.result)
  const { code, message, data } = response.error as JsonRpcError
  if (code === URL_ELICITATION_REQUIRED) return askToVisit(server, call, message, data)
  if (code !== RESOURCE_NOT_FOUND && code !== INVALID_PARAMS) {
    return call.fail(new JsonRpcError(code, message, data))
  }
  // https://modelcontextprotocol.io/specification/2026-07-28/server/resources#error-handling
  const details = call.message.method === 'resources/read' ? { uri: call.params.uri } : undefined
  call.fail(new JsonRpcError(INVALID_PARAMS, message, data ?? details))
}

/**
 * With this error a server has ended its call, and wants it sent again once the user has been to
 * some pages. The modern era forbids the code, and its retry means the same.
 */
function askToVisit (server: OldServer, call: Call, message: string, data: unknown): void {
  const requests = [objectOrEmpty(data).elicitations].flat().filter(isObject)
    .map((params) => toInputRequest({ method: 'elicitation/create', params }))
  const hasDeclined = Object.entries(objectOrEmpty(call.params.inputResponses))
    .some(([key, answer]) => key.startsWith(URL_KEY) && objectOrEmpty(answer).action !== 'accept')
  if (hasDeclined || requests.length === 0 || !METHODS_THAT_MAY_ASK.includes(call.message.method)) {
    return call.fail(new JsonRpcError(INVALID_PARAMS, message))
  }
  const missing = missingCapability(requests, clientOf(call.caller).capabilities)
  if (missing !== undefined) return call.fail(missing)
  const entries = requests.map((request, index) => [URL_KEY + index, request])
  server.succeed(call, { resultType: 'input_required', inputRequests: Object.fromEntries(entries) })
}
