import type { ServerInfo, TypedServerOptions } from '../../types/typed.js'
import { Refused } from '../endpoint/refuse.js'
import {
  HEADER_MISMATCH, INTERNAL_ERROR, INTERNAL_MESSAGE, INVALID_PARAMS, METHOD_NOT_FOUND,
  MISSING_CAPABILITY, UNSUPPORTED_VERSION
} from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { errorResponse } from '../protocol/messages.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'
import type { Call } from './call.js'
import { checkInputRequired } from './input-required.js'

/** A JSON-RPC response, and its HTTP status if it is sent alone. */
export interface Encoded { status: number, json: string }

const CACHEABLE = new Set(['server/discover', 'tools/list', 'prompts/list', 'resources/list', 'resources/templates/list', 'resources/read'])
const MODERN_STATUS = new Map([[METHOD_NOT_FOUND, 404], [HEADER_MISMATCH, 400], [MISSING_CAPABILITY, 400], [UNSUPPORTED_VERSION, 400]])
/** The handshake era's code for this. The modern era forbids it. */
const RESOURCE_NOT_FOUND = -32002

/** Writes results and errors in the shape of the call's era. */
export class Wire {
  readonly #cache: JsonObject
  /** The fields of an ordinary modern result, serialized once. */
  readonly #complete: string

  constructor (private readonly info: ServerInfo, { ttlMs = 0, cacheScope = 'private' }: TypedServerOptions) {
    this.#cache = { ttlMs, cacheScope }
    this.#complete = JSON.stringify({ resultType: 'complete', _meta: { [SERVER_INFO_KEY]: info } }).slice(1)
  }

  result (call: Call, result: unknown = {}): Encoded {
    if (!isObject(result)) throw new Error('A handler must return an object, or nothing.')
    if (result.resultType === 'input_required') checkInputRequired(result, call)
    const { id, method } = call.message
    const json = call.era === 'modern' ? this.#modern(result, method) : handshake(result, method)
    return { status: 200, json: `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${json}}` }
  }

  error (call: Call, error: unknown): Encoded | Refused {
    if (error instanceof Refused) return error
    try {
      if (!(error instanceof JsonRpcError)) throw error
      const isModern = call.era === 'modern'
      const code = isModern && error.code === RESOURCE_NOT_FOUND ? INVALID_PARAMS : error.code
      const json = JSON.stringify(errorResponse(call.message.id, code, error.message, error.data))
      return { status: (isModern && MODERN_STATUS.get(code)) || 200, json }
    } catch (unexpected) {
      call.logFailure(unexpected)
      return { status: 200, json: JSON.stringify(errorResponse(call.message.id, INTERNAL_ERROR, INTERNAL_MESSAGE)) }
    }
  }

  #modern (result: JsonObject, method: string): string {
    const { resultType = 'complete', _meta } = result
    const isCacheable = resultType === 'complete' && CACHEABLE.has(method)
    if (isCacheable || 'resultType' in result || _meta !== undefined) {
      return JSON.stringify({ ...(isCacheable && this.#cache), ...result, resultType, _meta: { ...objectOrEmpty(_meta), [SERVER_INFO_KEY]: this.info } })
    }
    const own = JSON.stringify(result)
    return own === '{}' ? `{${this.#complete}` : `${own.slice(0, -1)},${this.#complete}`
  }
}

function handshake (result: JsonObject, method: string): string {
  if (CACHEABLE.has(method)) return JSON.stringify({ ...result, resultType: undefined, ttlMs: undefined, cacheScope: undefined })
  return JSON.stringify(result.resultType === undefined ? result : { ...result, resultType: undefined })
}
