// What a typed server tells clients besides results: changes to its lists and resources, and logs.

import type { Call } from '../../call/call.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { checkLogLevel } from '../../protocol/log-levels.js'
import { stringAt } from '../../protocol/params.js'
import { LIST_NAMES } from '../../protocol/events.js'
import { unknownResource } from './catalog/resources.js'
import type { HandlerContext } from './context.js'

interface Resources {
  mayRead (uri: string, call: Call): Promise<boolean>
}
type SessionMethod = (context: HandlerContext, resources: Resources) => unknown

/** The requests that change a session's state. The session makes the change if they succeed. */
export const SESSION_METHODS = new Map<string, SessionMethod>([
  ['logging/setLevel', ({ params }) => checkLogLevel(params.level, 'params/level')],
  ['resources/unsubscribe', ({ params }) => { stringAt('uri', params.uri) }],
  ['resources/subscribe', async (context, resources) => {
    const uri = stringAt('uri', context.params.uri)
    if (!await resources.mayRead(uri, context.call)) throw unknownResource(uri)
  }]
])

/** Adds logging, and what a client can be told about each list that the server has. */
export function withNotifications (capabilities: JsonObject): JsonObject {
  const extended: JsonObject = { logging: {}, ...capabilities }
  for (const list of LIST_NAMES) {
    if (!(list in capabilities)) continue
    const subscribe = list === 'resources' ? true : undefined
    extended[list] = { listChanged: true, subscribe, ...objectOrEmpty(capabilities[list]) }
  }
  return extended
}
