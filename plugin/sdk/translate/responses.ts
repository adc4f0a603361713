import { INVALID_PARAMS, RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED } from '../../protocol/codes.js'
import { missingCapability } from '../../protocol/input-requests.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import type { Call } from '../../session/call.js'
import { clientOf } from './envelope.js'
import type { OldServer } from './old-server.js'

/** Ends a modern call with a response of the handshake era. */
export function respondInModernEra (server: OldServer, call: Call, response: JsonObject): void {
  if (isObject(response.result)) return server.succeed(call, response.result)
  const { code, message, data } = response.error as JsonRpcError
  if (code === URL_ELICITATION_REQUIRED) return askToVisit(server, call, message, data)
  const isInvalid = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS
  // https://modelcontextprotocol.io/specification/2026-07-28/server/resources#error-handling
  const details = isInvalid && call.message.method === 'resources/read' && { uri: call.params.uri }
  call.fail(new JsonRpcError(isInvalid ? INVALID_PARAMS : code, message, data ?? (details || undefined)))
}

/**
 * With this error a server has ended its call, and wants it sent again once the user has been to
 * some pages. The modern era forbids the code, and its retry means the same.
 */
function askToVisit (server: OldServer, call: Call, message: string, data: unknown): void {
  const { elicitations } = objectOrEmpty(data)
  const requests = [elicitations].flat().filter(isObject)
    .map((params) => ({ method: 'elicitation/create', params }))
  const hasDeclined = Object.values(objectOrEmpty(call.params.inputResponses))
    .some((answer) => objectOrEmpty(answer).action !== 'accept')
  if (hasDeclined || requests.length === 0) return call.fail(new JsonRpcError(INVALID_PARAMS, message))
  const missing = missingCapability(requests, clientOf(call.caller).capabilities)
  if (missing !== undefined) return call.fail(missing)
  const inputRequests = Object.fromEntries(requests.map((request, index) => [`url-${index}`, request]))
  server.succeed(call, { resultType: 'input_required', inputRequests })
}
