import { promisify } from 'node:util'
import { brotliDecompress, unzip } from 'node:zlib'
import { objectOrEmpty } from '../protocol/json.js'
import { CallRefused, overLimit } from './refusal.js'
import type { RouteResponse } from './route-call.js'

const DECODERS = new Map([
  ['gzip', promisify(unzip)],
  ['deflate', promisify(unzip)],
  ['br', promisify(brotliDecompress)]
])

/** Routes are asked for no compression, but a proxy passes on whatever its upstream sends. */
export async function decodedBody (response: RouteResponse, maxBytes: number): Promise<Buffer> {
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
