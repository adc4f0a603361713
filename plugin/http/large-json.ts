import type { FastifyReply } from 'fastify'
import { sendJson } from '../endpoint/refuse.js'
import { Backlog } from '../limits/unsent.js'
import { cutOff, ResponseBody } from './body.js'
import type { MessageFrame, OpenFrame } from './sink.js'

/** The text that continues the array of a batch's responses. Other messages have no place in it. */
export function formatNextItem (frame: OpenFrame | MessageFrame): string {
  return frame.type === 'message' && frame.id !== undefined ? `,${frame.json}` : ''
}

/** Sends JSON that is written while it is read. */
export function streamJson (reply: FastifyReply, status: number, body: ResponseBody): void {
  reply.code(status).type('application/json; charset=utf-8').send(body)
}

/**
 * Sends JSON that may have to wait for its reader, within the budget for what is unsent.
 * Returns the function to call once the response has closed.
 */
export function sendLargeJson (reply: FastifyReply, status: number, json: string): () => void {
  const body = new ResponseBody(reply)
  if (reply.request.raw.httpVersionMajor === 2) {
    // In one piece, it would use up the connection's memory and fail the other calls on it.
    body.add(json)
    body.finish()
    streamJson(reply, status, body)
    return () => body.destroy()
  }
  // The payload counts while `onSend` hooks have it. One of them may turn it into a stream.
  const withHooks: Backlog = new Backlog(() => cutOff(reply, withHooks))
  withHooks.change(json.length)
  reply.raw.on('drain', () => withHooks.noteProgress())
  divertPayload(reply, (payload) => {
    body.add(payload)
    body.finish()
    withHooks.clear()
    body.pipe(reply.raw)
  })
  sendJson(reply, status, json)
  return () => {
    withHooks.clear()
    body.destroy()
  }
}

/**
 * Hooks get JSON as a string, whatever its size. But Fastify would then write it in one piece, and
 * Node tells nothing of how far a write has come, so a steady reader would look like a stopped one.
 */
function divertPayload ({ raw }: FastifyReply, take: (payload: string | Buffer) => void): void {
  const end = raw.end.bind(raw)
  raw.end = (...args: unknown[]) => {
    raw.end = end
    const [payload] = args
    if (typeof payload === 'string' || Buffer.isBuffer(payload)) take(payload)
    else Reflect.apply(end, raw, args)
    return raw
  }
}
