import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { summarize } from '../classify/summary.js'
import { objectOrEmpty, quote } from '../protocol/json.js'
import { parseBody } from './parse.js'
import { refuse, Refused } from './refuse.js'
import { stateOf } from './request-state.js'

/**
 * Replaces the app's parsers inside the endpoint with one that keeps a POST's bytes, parses them
 * once, and copies the fields that decide the era.
 */
export function readBodies (endpoint: FastifyInstance): void {
  const poisoningOptions = endpoint.initialConfig
  endpoint.removeAllContentTypeParsers()
  // A POST of any other type has been refused by now. This ignores the body of a DELETE.
  endpoint.addContentTypeParser('*', (_request, _payload, done) => done(null))
  endpoint.addContentTypeParser('application/json', { parseAs: 'buffer' }, parseJsonBody)

  function parseJsonBody (
    request: FastifyRequest, bytes: Buffer, done: (error: Error | null, body?: unknown) => void
  ): void {
    const state = stateOf(request)
    state.mcpRawBody = bytes
    let body: ReturnType<typeof parseBody>
    try {
      body = parseBody(bytes, poisoningOptions)
    } catch (error) {
      // Fastify 5.12.0 calls a parser from a stream's event, where a throw would end the process.
      return done(error as Error)
    }
    state.bodySummary = summarize(body)
    state.isReadingBody = false
    done(null, body)
  }
}

/** Sends a refusal if `error` came from reading the body. Returns whether it did. */
export function refuseIfBodyError (
  error: unknown, request: FastifyRequest, reply: FastifyReply
): boolean {
  const refused = refusalFor(error, request)
  if (refused === null) return false
  // Fastify sets `Connection: close` after any parser error. That is needed only while bytes remain
  // unread, and the parser throws `Refused` after it has read them all. HTTP/2 forbids the header.
  const wasReadInFull = error instanceof Refused
  if (wasReadInFull || request.raw.httpVersionMajor === 2) reply.removeHeader('connection')
  refuse(reply, refused)
  return true
}

function refusalFor (error: unknown, request: FastifyRequest): Refusal | null {
  if (error instanceof Refused) return error.refusal
  const { code, statusCode } = objectOrEmpty(error)
  if (code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
    const limit = request.routeOptions.bodyLimit
    return refusal('body-too-large', `The body is over ${limit} bytes. See the bodyLimit option.`)
  }
  // Fastify is stricter than `checkBeforeBody` about the parameters of a media type.
  const isMediaTypeError = code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE'
  if (isMediaTypeError && stateOf(request).isReadingBody) return unsupportedMediaType(request)
  // Errors of the socket and of a decompressor share no code. Fastify gives them all status 400.
  if (statusCode === 400 && stateOf(request).isReadingBody) {
    const problem =
      'The body was cut off, or does not match its Content-Length or Content-Encoding.'
    return refusal('body-unreadable', problem)
  }
  return null
}

export function unsupportedMediaType (request: FastifyRequest): Refusal {
  const sent = quote(request.headers['content-type'] ?? '')
  return refusal('unsupported-media-type', `Content-Type must be application/json, not ${sent}.`)
}
