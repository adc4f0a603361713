// https://www.jsonrpc.org/specification#error_object
export const PARSE_ERROR = -32700
export const INVALID_REQUEST = -32600
export const METHOD_NOT_FOUND = -32601
export const INVALID_PARAMS = -32602
export const INTERNAL_ERROR = -32603
export const SERVER_ERROR = -32000

// https://modelcontextprotocol.io/specification/2026-07-28/basic#error-codes
export const HEADER_MISMATCH = -32020
export const MISSING_CAPABILITY = -32021
export const UNSUPPORTED_VERSION = -32022

/**
 * The handshake era's code for an unknown resource. The modern era forbids it, and uses -32602.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic#error-codes
 */
export const RESOURCE_NOT_FOUND = -32002
/** Only 2025-11-25 has this code. The modern era forbids it, and has `input_required` instead. */
export const URL_ELICITATION_REQUIRED = -32042

/** Sent in place of an unexpected error's own message, which may hold secrets. */
export const INTERNAL_MESSAGE = 'Internal error.'
