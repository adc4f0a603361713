// Turns a route's response into a tool's result.
import { isUtf8 } from 'node:buffer'
import { STATUS_CODES } from 'node:http'
import { promisify } from 'node:util'
import { brotliDecompress, unzip } from 'node:zlib'
import type { Content } from '../../types/handler.js'
import { parseExactly } from '../endpoint/exact-json.js'
import { clip, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { CompiledSchema } from '../schema/compile.js'
import { CallRefused, overLimit } from './refusal.js'
import type { RouteResponse } from './route-call.js'
import { JSON_TYPE } from './schemas.js'

const TEXT_TYPE = /^$|^text\/|[/+](x-)?(xml|yaml|toml|json|ndjson|javascript)$/
const MAX_ERROR_LENGTH = 2000
/** Without these, the model would not find what it has made, or take a first page for the whole. */
const SHOWN_HEADERS = ['Location', 'Link']
const DECODERS = new Map([
  ['gzip', promisify(unzip)],
  ['deflate', promisify(unzip)],
  ['br', promisify(brotliDecompress)]
])

/** Throws for a failure. The server logs and masks a 5xx as it does any handler's error. */
export async function toResult (
  response: RouteResponse, url: string, output: CompiledSchema | undefined, maxBytes: number
): Promise<JsonObject> {
  const { status, headers } = response
  const body = headers['content-encoding'] ? await decodedBody(response, maxBytes) : response.body
  const type = String(headers['content-type'] ?? '').replace(/\s*;.*/, '').toLowerCase()
  const text = TEXT_TYPE.test(type) && isUtf8(body) ? body.toString() : undefined
  const value = text !== undefined && JSON_TYPE.test(type) ? parseExactly(text) : undefined
  const statusLine = `${status} ${STATUS_CODES[status] ?? ''}`.trim()

  if (status >= 300) {
    const { message } = objectOrEmpty(value)
    const said = typeof message === 'string' ? message : text
    const detail = status < 400 ? headers.location : said
    const problem = detail ? `${statusLine}: ${clip(detail, MAX_ERROR_LENGTH)}` : statusLine
    throw status >= 500 ? new Error(problem) : new CallRefused(problem)
  }

  const hasBody = body.length > 0
  const shown = hasBody ? text : statusLine
  const content = [shown === undefined ? binary(body, type, url) : { type: 'text', text: shown }]
  for (const name of SHOWN_HEADERS) {
    const lines = headers[name.toLowerCase()]
    if (lines) content.push({ type: 'text', text: `${name}: ${[lines].flat().join(', ')}` })
  }
  if (output === undefined) {
    const isStructured = typeof value === 'object' && value !== null
    return isStructured ? { content, structuredContent: value } : { content }
  }
  if (value !== undefined && output.check(value) === null) {
    return { content, structuredContent: value }
  }
  // The route has done its work, so the call must not fail.
  const otherResponse = { status, body: value === undefined && hasBody ? text : value }
  return { content, structuredContent: { otherResponse } }
}

function binary (body: Buffer, type: string, url: string): Content {
  const data = body.toString('base64')
  const mimeType = type || 'application/octet-stream'
  const [kind] = type.split('/')
  if (kind === 'image' || kind === 'audio') return { type: kind, data, mimeType }
  return { type: 'resource', resource: { uri: `route:${url}`, mimeType, blob: data } }
}

/** Routes are asked for no compression, but a proxy passes on whatever its upstream sends. */
async function decodedBody (response: RouteResponse, maxBytes: number): Promise<Buffer> {
  const { body, headers } = response
  const encoding = String(headers['content-encoding']).toLowerCase()
  if (encoding === 'identity' || body.length === 0) return body
  const decode = DECODERS.get(encoding)
  if (decode === undefined) {
    throw new CallRefused(`The route has run, but its answer is encoded as "${encoding}".`)
  }
  return decode(body, { maxOutputLength: maxBytes }).catch((error: unknown) => {
    throw objectOrEmpty(error).code === 'ERR_BUFFER_TOO_LARGE' ? overLimit(maxBytes) : error
  })
}
