import type { ErrorResponse, Refusal, RequestId } from '../../types/classify.js'

export const PARSE_ERROR = -32700
export const INVALID_REQUEST = -32600
export const METHOD_NOT_FOUND = -32601
export const INVALID_PARAMS = -32602
export const INTERNAL_ERROR = -32603
export const HEADER_MISMATCH = -32020
export const MISSING_CAPABILITY = -32021
export const UNSUPPORTED_VERSION = -32022

/** Every reason, with its HTTP status and JSON-RPC code. A test holds docs/refusals.md to this table. */
export const REFUSALS = {
  'origin-not-allowed': [403, INVALID_REQUEST],
  'host-not-allowed': [403, INVALID_REQUEST],
  'method-not-allowed': [405, INVALID_REQUEST],
  'unsupported-media-type': [415, INVALID_REQUEST],
  'body-too-large': [413, INVALID_REQUEST],
  'body-unreadable': [400, PARSE_ERROR],
  'body-empty': [400, PARSE_ERROR],
  'body-not-utf8': [400, PARSE_ERROR],
  'body-not-json': [400, PARSE_ERROR],
  'body-too-deep': [400, INVALID_REQUEST],
  'forbidden-key': [400, INVALID_REQUEST],
  'batch-too-large': [400, INVALID_REQUEST],
  'invalid-message': [400, INVALID_REQUEST],
  'invalid-claim': [400, INVALID_PARAMS],
  'version-mismatch': [400, HEADER_MISMATCH],
  'missing-claim': [400, INVALID_PARAMS],
  'batch-not-allowed': [400, INVALID_REQUEST],
  'unsupported-version': [400, UNSUPPORTED_VERSION],
  'invalid-envelope': [400, INVALID_PARAMS],
  'missing-header': [400, HEADER_MISMATCH],
  'header-mismatch': [400, HEADER_MISMATCH],
  'no-route': [400, INVALID_REQUEST],
  'invalid-params': [400, INVALID_PARAMS],
  'internal-error': [500, INTERNAL_ERROR],
  'missing-session': [400, INVALID_REQUEST],
  'unknown-session': [404, INVALID_REQUEST],
  'duplicate-id': [400, INVALID_REQUEST],
  'session-too-large': [413, INVALID_REQUEST],
  'too-many-sessions': [503, INTERNAL_ERROR],
  'cluster-unavailable': [503, INTERNAL_ERROR],
  'call-interrupted': [503, INTERNAL_ERROR],
  'shutting-down': [503, INTERNAL_ERROR]
} as const

export type Reason = keyof typeof REFUSALS

export function errorResponse (id: RequestId | undefined, code: number, message: string, data?: unknown): ErrorResponse {
  const error = data === undefined ? { code, message } : { code, message, data }
  return id === undefined ? { jsonrpc: '2.0', error } : { jsonrpc: '2.0', id, error }
}

export function refusal (reason: Reason, message: string, id?: RequestId, data?: unknown): Refusal {
  const [status, code] = REFUSALS[reason]
  return { status, reason, body: errorResponse(id, code, message, data) }
}

export function clip (text: string, length = 100): string {
  return text.length > length ? `${text.slice(0, length)}…` : text
}

/** Client text as it may stand in a message: short, and with control characters escaped. */
export function quote (text: string): string {
  return JSON.stringify(clip(text))
}
