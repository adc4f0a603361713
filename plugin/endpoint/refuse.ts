import type { FastifyReply, FastifyRequest } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { INTERNAL_MESSAGE } from '../protocol/codes.js'
import { objectOrEmpty } from '../protocol/json.js'
import { idOf } from '../protocol/messages.js'
import { logError } from './log-error.js'
import { stateOf } from './request-state.js'

/** Carries a refusal from code that has no reply to code that has. */
export class Refused extends Error {
  readonly statusCode: number

  constructor (readonly refusal: Refusal) {
    super(refusal.body.error.message)
    this.statusCode = refusal.status
  }
}

/** Sends text, which no response schema or `preSerialization` hook can reshape. */
export function sendJson (reply: FastifyReply, status: number, json: string): void {
  reply.code(status).header('content-type', 'application/json; charset=utf-8').send(json)
}

export function refuse (reply: FastifyReply, { status, reason, body }: Refusal): void {
  stateOf(reply.request).mcpRefusal = reason
  reply.log.info({ reason }, 'MCP request refused: %s', body.error.message)
  if (status === 503) reply.header('retry-after', '5')
  sendJson(reply, status, JSON.stringify(body))
}

/** The endpoint's error handler. A rejection hands the error on to the app's, whether or not it is an `Error`. */
export async function refuseUnexpected (error: unknown, request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
  const { statusCode, status } = objectOrEmpty(error)
  const own = Number(statusCode ?? status ?? reply.statusCode)
  // Fastify gives its own faults a 500, so that status does not count as someone's choice.
  if (own >= 400 && own < 600 && own !== 500) throw error
  logError(request.log, error, 'MCP request failed')
  refuse(reply, refusal('internal-error', INTERNAL_MESSAGE, idOf(request.body)))
  return reply
}
