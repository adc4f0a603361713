import type { RequestId } from '../../types/classify.js'

export const CLAIM_KEY = 'io.modelcontextprotocol/protocolVersion'
export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities'

export type JsonObject = Record<string, unknown>

/** What the rules and gates need of a message. It is a copy, so a later change to the body cannot reach it. */
export interface Outline {
  kind: 'request' | 'notification' | 'response' | 'invalid'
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

const NOTHING: JsonObject = {}

export function isObject (value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export function objectOrEmpty (value: unknown): JsonObject {
  return isObject(value) ? value : NOTHING
}

export function isRequestId (value: unknown): value is RequestId {
  return typeof value === 'string' || Number.isSafeInteger(value)
}

export function idOf (body: unknown): RequestId | undefined {
  const { id } = objectOrEmpty(body)
  return isRequestId(id) ? id : undefined
}

export function kindOf (message: unknown): Outline['kind'] {
  if (!isObject(message) || message.jsonrpc !== '2.0') return 'invalid'
  const { id, method, params } = message
  if (method === undefined && ('result' in message || 'error' in message)) return 'response'
  if (typeof method !== 'string' || (params !== undefined && !isObject(params))) return 'invalid'
  if (id === undefined) return 'notification'
  return isRequestId(id) ? 'request' : 'invalid'
}

export function messagesOf (body: unknown): unknown[] {
  return Array.isArray(body) ? body : [body]
}

/** The ids of the messages in a body that are owed an answer. */
export function requestIds (body: unknown): RequestId[] {
  if (Array.isArray(body)) return body.filter(isObject).flatMap(requestIds)
  return kindOf(body) === 'request' ? [idOf(body) as RequestId] : []
}

export function outline (body: JsonObject | unknown[]): Outline | Outline[] {
  return Array.isArray(body) ? body.filter(isObject).map(outlineMessage) : outlineMessage(body)
}

function outlineMessage (message: JsonObject): Outline {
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
