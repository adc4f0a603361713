// A host such as a cloud function reads a request to its end before it hands it to Fastify, which
// would then wait for ever for the body. Such hosts leave the bytes in `rawBody`.
import { Readable } from 'node:stream'
import type { preParsingHookHandler } from 'fastify'
import { refusal } from '../classify/refusal.js'
import { refuse } from './refuse.js'

const NO_BYTES = 'The server read the body before the endpoint could. ' +
  'It must leave the body unread, or keep its bytes in request.raw.rawBody.'

/**
 * Gives Fastify the host's bytes as a stream, so that the body limit and the parser apply as usual.
 * It is each route's last `preParsing` hook, so that a stream from one of the app's hooks is used.
 */
export const replayHostBody: preParsingHookHandler = (request, reply, payload, done) => {
  if (!payload.readableEnded || request.method !== 'POST') return done()

  const rawBody: unknown = Reflect.get(request.raw, 'rawBody')
  if (typeof rawBody === 'string' || rawBody instanceof Uint8Array) {
    // Fastify compares this with Content-Length. The bytes are longer if the host inflated them.
    const receivedEncodedLength = Number(request.headers['content-length'] ?? 0)
    const stream = Readable.from([Buffer.from(rawBody)])
    return done(null, Object.assign(stream, { receivedEncodedLength }))
  }
  // A host can also replay the body itself, by putting another stream's methods on the request.
  if (Object.hasOwn(payload, 'read')) return done()
  refuse(reply, refusal('body-already-read', NO_BYTES))
}
