// https://modelcontextprotocol.io/specification/2026-07-28/basic#messages
import type { ErrorResponse, RequestId } from '../../types/classify.js'
import { isObject, type JsonObject, objectOrEmpty } from './json.js'

export type MessageKind = 'request' | 'notification' | 'response' | 'invalid'

export interface RpcRequest { id: RequestId, method: string, params?: JsonObject }

/**
 * MCP narrows JSON-RPC's ids to strings and integers, and forbids `null`. An integer beyond the
 * safe range has been rounded by `JSON.parse`, so a response could not echo it.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic#requests
 */
export function isRequestId (value: unknown): value is RequestId {
  return typeof value === 'string' || Number.isSafeInteger(value)
}

/** A message's id, if a response can echo it. */
export function idOf (body: unknown): RequestId | undefined {
  const { id } = objectOrEmpty(body)
  return isRequestId(id) ? id : undefined
}

export function kindOf (message: unknown): MessageKind {
  if (!isObject(message) || message.jsonrpc !== '2.0') return 'invalid'
  const { id, method, params } = message
  if (method === undefined && ('result' in message || 'error' in message)) return 'response'
  if (typeof method !== 'string' || (params !== undefined && !isObject(params))) return 'invalid'
  if (id === undefined) return 'notification'
  return isRequestId(id) ? 'request' : 'invalid'
}

export function isRequest (message: unknown): message is RpcRequest {
  return kindOf(message) === 'request'
}

export function isInitialize (message: unknown): boolean {
  return objectOrEmpty(message).method === 'initialize'
}

/** The tool, prompt or resource that a request is about. */
export function targetOf ({ method, params }: RpcRequest): string | undefined {
  // A stray `name` beside a resource's `uri` must not stand in for it, or it would fool a hook.
  const target = method.startsWith('resources/') ? params?.uri : params?.name
  return typeof target === 'string' ? target : undefined
}

/** The members of a batch, or the one message. */
export function messagesOf (body: unknown): unknown[] {
  return Array.isArray(body) ? body : [body]
}

/** The ids of the messages in a body that are owed a response. */
export function requestIds (body: unknown): RequestId[] {
  if (Array.isArray(body)) return body.filter(isRequest).map(({ id }) => id)
  return isRequest(body) ? [body.id] : []
}

/**
 * Leaves `id` out when the request's could not be read. JSON-RPC has `null` there; MCP does not.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic#error-responses
 */
export function errorResponse (
  id: RequestId | undefined, code: number, message: string, data?: unknown
): ErrorResponse {
  const error = data === undefined ? { code, message } : { code, message, data }
  return id === undefined ? { jsonrpc: '2.0', error } : { jsonrpc: '2.0', id, error }
}

export const SESSION_HEADER = 'mcp-session-id'

/** Whether a client's text could be the id of a session, a held call or a task. */
export function isRandomId (text: string): boolean {
  return /^[\da-f-]{36}$/.test(text)
}
