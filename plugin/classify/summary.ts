import type { RequestId } from '../../types/classify.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { idOf, kindOf, type MessageKind } from '../protocol/messages.js'
import { CAPABILITIES_KEY, CLAIM_KEY } from '../protocol/meta.js'

/** What the rules and gates need of a message. It is a copy, so a later change to the body cannot reach it. */
export interface MessageSummary {
  kind: MessageKind
  /** Whether `id` is neither absent nor null. */
  hasId: boolean
  /** The id, if an answer can echo it. */
  id: RequestId | undefined
  method: unknown
  claim: unknown
  hasCapabilities: boolean
  name: unknown
  uri: unknown
  /** The revision that an `initialize` asks for. */
  asked: unknown
}

export function summarize (body: JsonObject | unknown[]): MessageSummary | MessageSummary[] {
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
    asked: params.protocolVersion
  }
}
