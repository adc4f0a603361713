import assert from 'node:assert'
import { send } from '../test/support/http.js'
import { initialize, LATEST_HANDSHAKE, notification, VERSION } from '../test/support/messages.js'

/** Returns the headers of a new session, in the revision that the server chose. */
export async function beginSession (url, revision = LATEST_HANDSHAKE) {
  const { status, headers, text, last } = await send(url, { body: initialize(revision) })
  assert.equal(status, 200, text)
  assert.ok(headers['mcp-session-id'], 'The server began no session.')
  const session = { [VERSION]: last.result.protocolVersion, 'mcp-session-id': headers['mcp-session-id'] }
  await send(url, { headers: session, body: notification('notifications/initialized') })
  return session
}

export const withHeaders = (request, headers) => ({ ...request, headers: { ...request.headers, ...headers } })

export async function checkAnswer (url, request, { status = 200, expect }) {
  const answer = await send(url, request)
  assert.equal(answer.status, status, answer.text)
  assert.match(answer.text, expect)
}
