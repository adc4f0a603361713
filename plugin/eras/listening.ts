// The client's side of `subscriptions/listen`.

import type { Call, Handler } from '../call/call.js'
import { NOBODY, type Notification, type Recipient } from '../call/recipient.js'
import { LIST_NAMES } from '../protocol/events.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** Asks for the changes of every list, and of these resources. */
export function listenParams (resourceSubscriptions: string[]): JsonObject {
  const lists = Object.fromEntries(LIST_NAMES.map((list) => [`${list}ListChanged`, true]))
  return { notifications: { ...lists, resourceSubscriptions } }
}

/** After a time in which nobody listened, anything may have changed. */
export function announceAll (session: Recipient, lists: readonly string[], uris: unknown[]): void {
  for (const list of lists) session.notify({ method: `notifications/${list}/list_changed` })
  for (const uri of uris) {
    session.notify({ method: 'notifications/resources/updated', params: { uri } })
  }
}

/**
 * Resolves to the URIs that the server has taken, once it has acknowledged. Aborting `call` stops
 * the stream, and `onEnd` runs if it ends in any other way.
 */
export function listen (
  call: Call, handle: Handler, onEvent: (event: Notification) => void, onEnd: () => void
): Promise<string[]> {
  return new Promise((resolve, reject) => {
    const notify = async ({ method, params }: Notification): Promise<void> => {
      const { _meta, notifications, ...rest } = objectOrEmpty(params)
      if (method !== 'notifications/subscriptions/acknowledged') {
        return onEvent({ method, params: rest })
      }
      resolve([objectOrEmpty(notifications).resourceSubscriptions ?? []].flat().map(String))
    }
    call.recipient = { notify, ask: NOBODY.ask }
    Promise.resolve(call).then(handle).then(() => resolve([]), reject).finally(() => {
      call.end()
      if (call.abortReason === undefined) onEnd()
    })
  })
}
