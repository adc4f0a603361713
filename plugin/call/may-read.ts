import { INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND } from '../protocol/codes.js'
import { objectOrEmpty } from '../protocol/json.js'
import { type Connection, requestFor } from './backend.js'
import type { Call } from './call.js'

/** The server is asked for each URI in turn. A client learns which of its URIs were taken. */
export const MAX_SUBSCRIPTIONS = 1000

/** A caller hears only of what it may read, and only a read shows whether its handler agrees. */
export async function mayRead (
  server: Pick<Connection, 'admit' | 'handle' | 'rights'>, uri: string, call: Call
): Promise<boolean> {
  const { caller, params: { _meta } } = call
  const request = { jsonrpc: '2.0', id: 0, method: 'resources/read', params: { uri, _meta } }
  try {
    await server.admit?.([request], caller)
    const { method, params } = request
    const result = await requestFor(caller, server.handle, method, params, { cause: call })
    return result.resultType !== 'input_required'
  } catch (error) {
    const { code } = objectOrEmpty(error)
    // A client may wait for a resource to appear. It may also be one that is kept from this
    // caller, if anything tells callers apart.
    const areCallersAlike = !caller.leg.hasOwners &&
      (caller.tenant ?? caller.sent.authInfo ?? server.rights) === undefined
    const isUnknown = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS
    return code === METHOD_NOT_FOUND || (isUnknown && areCallersAlike)
  }
}
