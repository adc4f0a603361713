import type { FastifyReply } from 'fastify'
import { stateOf } from '../endpoint/request-state.js'
import type { WholeFrame } from './sink.js'

/** Sends a response that was made elsewhere, such as an SDK server's challenge for a scope. */
export function sendWhole (reply: FastifyReply, { status, headers, text }: WholeFrame): void {
  reply.code(status).headers(headers)
  const challenge = headers['www-authenticate']
  const resource = stateOf(reply.request).protectedResource
  if (challenge !== undefined && resource !== null) {
    reply.header('www-authenticate', resource.completeChallenge(challenge))
  }
  reply.send(text || undefined)
}
