import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { summarize } from '../classify/summary.js'
import { objectOrEmpty } from '../protocol/json.js'
import { parse } from './parse.js'
import { refuse, Refused } from './refuse.js'
import { stateOf } from './request-state.js'

/** Keeps a POST's bytes, parses them once, and notes what the verdict will rest on. */
export function readBodies (endpoint: FastifyInstance): void {
  const poisoning = endpoint.initialConfig
  endpoint.removeAllContentTypeParsers()
  endpoint.addContentTypeParser('*', (_request, _payload, done) => done(null))
  endpoint.addContentTypeParser<Buffer>('application/json', { parseAs: 'buffer' }, (request, bytes, done) => {
    const state = stateOf(request)
    state.mcpRawBody = bytes
    let body: ReturnType<typeof parse>
    try {
      body = parse(bytes, poisoning)
    } catch (error) {
      // Fastify 5.12.0 calls a parser from a stream's event, where a throw would end the process.
      return done(error as Error)
    }
    state.sent = summarize(body)
    done(null, body)
  })
}

/** Answers an error that came of reading the body, and says whether it was one. */
export function refuseBody (error: unknown, request: FastifyRequest, reply: FastifyReply): boolean {
  const refused = bodyRefusal(error, request)
  if (refused === null) return false
  // Fastify ends the connection after any parser error. Only unread bytes call for that, and HTTP/2 forbids the header.
  if (error instanceof Refused || request.raw.httpVersionMajor === 2) reply.removeHeader('connection')
  refuse(reply, refused)
  return true
}

function bodyRefusal (error: unknown, request: FastifyRequest): Refusal | null {
  if (error instanceof Refused) return error.refusal
  const { code, statusCode } = objectOrEmpty(error)
  if (code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
    return refusal('body-too-large', `The body is over ${request.routeOptions.bodyLimit} bytes. See the bodyLimit option.`)
  }
  if (statusCode === 400 && stateOf(request).sent === null) {
    return refusal('body-unreadable', 'The body was cut off, or does not match its Content-Length or Content-Encoding.')
  }
  return null
}
