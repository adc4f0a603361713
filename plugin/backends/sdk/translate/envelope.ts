// A modern request says in its `_meta` what a handshake client says once, in `initialize`.

import { isObject, type JsonObject, objectOrEmpty } from '../../../protocol/json.js'
import { CAPABILITIES_KEY, CLAIM_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY } from '../../../protocol/meta.js'
import { asClient } from '../../../server/watched-call.js'
import type { Caller } from '../../../sessions/caller.js'
import { RELATED_TASK_KEY } from '../check-message.js'

export interface Client { capabilities: JsonObject, clientInfo: unknown, logLevel: unknown }

/** A server would put the response to a request that names a task of 2025-11-25 into its queue. */
const KEPT_BACK = [CLAIM_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY, RELATED_TASK_KEY]

/** In whose name a shared server is opened, so that it offers all that any caller could use. */
export const ANY_CLIENT: Client = {
  capabilities: { elicitation: { form: {}, url: {} }, sampling: { tools: {} }, roots: {} },
  clientInfo: { name: 'fastify-mcp-era', version: '0' },
  logLevel: 'debug'
}

export function clientOf ({ sent }: Caller): Client {
  const meta = objectOrEmpty(objectOrEmpty(objectOrEmpty(sent.body).params)._meta)
  const { tasks, ...capabilities } = objectOrEmpty(meta[CAPABILITIES_KEY])
  const { elicitation } = capabilities
  // With no mode named a client supports forms. The SDK spells that out when it is initialized.
  if (isObject(elicitation) && elicitation.url === undefined) {
    capabilities.elicitation = { form: {}, ...elicitation }
  }
  const clientInfo = asClient(meta[CLIENT_INFO_KEY]) ?? { name: 'unknown', version: '0' }
  return { capabilities, clientInfo, logLevel: meta[LOG_LEVEL_KEY] }
}

/** The params as a handshake client would have sent them. */
export function withoutEnvelope (params: JsonObject): JsonObject & { _meta: JsonObject } {
  const { inputResponses, requestState, task, _meta, ...rest } = params
  const meta = objectOrEmpty(_meta)
  const others = Object.keys(meta).filter((key) => !KEPT_BACK.includes(key))
  return Object.assign(rest, { _meta: Object.fromEntries(others.map((key) => [key, meta[key]])) })
}
