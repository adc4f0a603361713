import type { ClassifyOptions, HeaderSource, Verdict } from '../../types/classify.js'
import { isObject } from '../protocol/json.js'
import { header, PROTOCOL_VERSION_HEADER } from './header.js'
import { judge, UNCLAIMED } from './rules.js'
import { summarize } from './summary.js'
import { utf8 } from './utf8.js'

/**
 * Says which era a request belongs to, or why it belongs to neither. Pure, and never throws.
 *
 * @example
 * classify('POST', '{"jsonrpc":"2.0","id":1,"method":"ping"}') // { era: 'handshake', version: null }
 */
export function classify (
  httpMethod: string, body: string | Uint8Array | ArrayBuffer | null | undefined, headers?: HeaderSource | null, options?: ClassifyOptions
): Verdict {
  try {
    if ((httpMethod !== 'POST' && httpMethod.toUpperCase() !== 'POST') || body === null) return UNCLAIMED
    const json: unknown = JSON.parse(typeof body === 'string' ? body.slice(body[0] === '\uFEFF' ? 1 : 0) : utf8.decode(body))
    if (!isObject(json) && !Array.isArray(json)) return UNCLAIMED
    const further = options?.modernRevisions
    return judge(summarize(json), header(headers, PROTOCOL_VERSION_HEADER), Array.isArray(further) ? further : [])
  } catch {
    return UNCLAIMED
  }
}
