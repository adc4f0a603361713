import type { FastifyReply } from 'fastify'
import { sendJson } from '../endpoint/refuse.js'
import { cutOff, ResponseBody } from './body.js'
import { type BudgetHolder, STALLED_MS, unreadBudget } from '../limits/memory.js'

/**
 * Sends JSON that may have to wait for its reader, within the budget for unread responses.
 * Returns the function to call once the response has closed.
 */
export function sendLargeJson (reply: FastifyReply, status: number, json: string): () => void {
  if (reply.request.raw.httpVersionMajor === 2) {
    // In one piece, it would use up the connection's memory and fail the other calls on it.
    const body = new ResponseBody(reply)
    body.add(json)
    body.finish()
    reply.code(status).type('application/json; charset=utf-8').send(body)
    return () => body.destroy()
  }
  const { length } = json
  const sentAt = performance.now()
  const holder: BudgetHolder = {
    rank: sentAt,
    get isActive () { return performance.now() - sentAt < STALLED_MS },
    release: () => cutOff(reply, length)
  }
  sendJson(reply, status, json)
  unreadBudget.set(holder, length)
  return () => unreadBudget.set(holder, 0)
}
