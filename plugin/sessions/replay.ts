import type { Caller } from '../call/caller.js'
import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'
import type { Session } from './session.js'

/**
 * Tells a new server what the client told the session's earlier one. Resolves to false if it does
 * not accept the `initialize`.
 */
export async function replay (session: Session, caller: Caller): Promise<boolean> {
  const { state } = session
  const repeat = async (method: string, params: JsonObject): Promise<JsonObject | undefined> => {
    try {
      await session.connection.admit?.([{ jsonrpc: '2.0', id: 0, method, params }], caller)
      return await session.request(caller, method, params)
    } catch (error) {
      // A server's refusal stands. A fault may pass, so it must not cost the session anything.
      const isRefusal = error instanceof Refused
        ? error.statusCode < 500
        : error instanceof JsonRpcError && error.code !== INTERNAL_ERROR
      if (isRefusal) return undefined
      throw new Error('The server failed to rebuild a session.', { cause: error })
    }
  }

  await session.open(caller)
  const result = await repeat('initialize', state.initialize)
  if (result === undefined) return false
  state.agreeTo(result)
  session.connection.receive?.({ jsonrpc: '2.0', method: 'notifications/initialized' }, caller)
  if (state.logLevel !== undefined) await repeat('logging/setLevel', { level: state.logLevel })
  for (const uri of state.subscriptions) {
    if (await repeat('resources/subscribe', { uri })) state.noteSubscriber(uri, caller)
    else state.unsubscribe(uri)
  }
  return true
}
