import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import type { JsonObject } from '../protocol/json.js'
import type { ServerResponse } from './call-group.js'
import type { LocalCaller } from './caller.js'
import type { Session } from './session.js'

/**
 * Tells a new server what the client told the session's earlier one. Resolves to false if it does
 * not accept the `initialize`.
 */
export async function replay (session: Session, caller: LocalCaller): Promise<boolean> {
  const { initialize, logLevel, subscriptions } = session.state
  const repeat = async (method: string, params: JsonObject): Promise<boolean> =>
    isAccepted(await session.request(caller, { id: 0, method, params }))

  try {
    const request = { id: 0, method: 'initialize', params: initialize }
    if (!isAccepted(await session.initialize(caller, request, true))) return false
  } catch (error) {
    if (error instanceof Refused) return false
    throw error
  }
  session.notify(caller, 'notifications/initialized')
  if (logLevel !== undefined) await repeat('logging/setLevel', { level: logLevel })
  for (const uri of subscriptions) {
    if (!await repeat('resources/subscribe', { uri })) session.state.unsubscribe(uri)
  }
  return true
}

/** A server's refusal stands. A fault may pass, so it must not cost the session anything. */
function isAccepted ({ error }: ServerResponse): boolean {
  if (error?.code === INTERNAL_ERROR) throw new Error('The server failed to rebuild a session.')
  return error === undefined
}
