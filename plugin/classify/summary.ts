import type { RequestId } from '../../types/classify.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { idOf, kindOf, type MessageKind } from '../protocol/messages.js'
import { CAPABILITIES_KEY, CLAIM_KEY } from '../protocol/meta.js'

/**
 * The fields of a message that decide its era and whether it is served. They are copied as soon as
 * the body is parsed, so that a hook or schema that rewrites `request.body` cannot change either.
 */
export interface MessageSummary {
  kind: MessageKind
  /** Whether `id` is neither absent nor null. */
  hasId: boolean
  /** The id, if a response can echo it. */
  id: RequestId | undefined
  method: unknown
  /** The revision that `params._meta` states. */
  claim: unknown
  /** Whether `params._meta` has the client's capabilities, as an object. */
  hasCapabilities: boolean
  /** Three fields of `params`, one of which the `Mcp-Name` header may have to repeat. */
  name: unknown
  uri: unknown
  taskId: unknown
  /** The revision that an `initialize` asks for. */
  initializeVersion: unknown
}

/** One message, or the members of a batch that are objects. */
export type BodySummary = MessageSummary | MessageSummary[]

export function summarize (body: JsonObject | unknown[]): BodySummary {
  return Array.isArray(body) ? body.filter(isObject).map(summarizeMessage) : summarizeMessage(body)
}

function summarizeMessage (message: JsonObject): MessageSummary {
  const params = objectOrEmpty(message.params)
  const meta = objectOrEmpty(params._meta)
  return {
    kind: kindOf(message),
    hasId: message.id !== undefined && message.id !== null,
    id: idOf(message),
    method: message.method,
    claim: meta[CLAIM_KEY],
    hasCapabilities: isObject(meta[CAPABILITIES_KEY]),
    name: params.name,
    uri: params.uri,
    taskId: params.taskId,
    initializeVersion: params.protocolVersion
  }
}
