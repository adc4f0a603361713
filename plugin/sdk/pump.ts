import type { JSONRPCMessage } from '@modelcontextprotocol/server'
import type { Sink } from '../answer/sink.js'
import { utf8 } from '../classify/utf8.js'

/** The error with which a cancelled call is closed in the SDK's transport. */
export const CANCELLED = { code: -32800, message: 'The client cancelled this request.' }

/**
 * Copies the SDK's response to a sink. It reads without pause, since the SDK's own queue has no bound
 * and the sink's has. The SDK writes one event to a chunk.
 */
export async function pump (response: Response, sink: Sink): Promise<void> {
  if (!isStream(response)) {
    const text = await readText(response)
    return sink.put({ type: 'whole', status: response.status, headers: Object.fromEntries(response.headers), text })
  }
  const reader = (response.body as ReadableStream<Uint8Array>).getReader()
  sink.onDrop(() => { reader.cancel().catch(Boolean) })
  sink.put({ type: 'open' })
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const json = utf8.decode(chunk.value).split('\n').find((line) => line.startsWith('data: '))?.slice('data: '.length)
    if (json === undefined) continue
    const message = JSON.parse(json) as JSONRPCMessage
    const cancelled = 'error' in message && message.error.message === CANCELLED.message
    sink.put('method' in message ? { type: 'message', json } : { type: 'message', json, id: message.id, cancelled })
  }
}

/** Cheaper than `response.text()`. */
async function readText ({ body }: Response): Promise<string> {
  if (body === null) return ''
  const chunks: Uint8Array[] = []
  const reader = body.getReader()
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) chunks.push(chunk.value)
  return Buffer.concat(chunks).toString()
}

export function isStream (response: Response): boolean {
  return response.headers.get('content-type')?.startsWith('text/event-stream') === true
}
