import type { ClassifyOptions, HeaderSource, Verdict } from '../../types/classify.js'
import { isObject } from '../protocol/json.js'
import { header, PROTOCOL_VERSION_HEADER } from './header.js'
import { applyEraRules, DEFAULT_VERDICT } from './rules.js'
import { summarize } from './summary.js'
import { utf8 } from './utf8.js'

const BYTE_ORDER_MARK = '\uFEFF'

/**
 * Says which era a request belongs to, or why it belongs to neither. Pure, and never throws.
 *
 * @example
 * classify('POST', '{"jsonrpc":"2.0","id":1,"method":"ping"}')
 * // { era: 'handshake', version: null }
 */
export function classify (
  httpMethod: string,
  body: string | Uint8Array | ArrayBuffer | null | undefined,
  headers?: HeaderSource | null,
  options?: ClassifyOptions
): Verdict {
  try {
    // The modern era has only POST, so a GET or a DELETE comes from a handshake client.
    // https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#earlier-streamable-http-revisions
    const isPost = httpMethod === 'POST' || httpMethod.toUpperCase() === 'POST'
    if (!isPost || body === null) return DEFAULT_VERDICT

    const json: unknown = JSON.parse(textOf(body))
    if (!isObject(json) && !Array.isArray(json)) return DEFAULT_VERDICT

    const headerVersion = header(headers, PROTOCOL_VERSION_HEADER)
    const configured = options?.modernRevisions
    const extraModern = Array.isArray(configured) ? configured : []
    return applyEraRules(summarize(json), headerVersion, extraModern)
  } catch {
    // Input that cannot be read states no revision. The server that gets it reports the error.
    return DEFAULT_VERDICT
  }
}

/** The body without the byte order mark that some editors write, and `JSON.parse` refuses. */
function textOf (body: string | Uint8Array | ArrayBuffer | undefined): string {
  if (typeof body !== 'string') return utf8.decode(body)
  return body[0] === BYTE_ORDER_MARK ? body.slice(1) : body
}
