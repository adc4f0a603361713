import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { send, until } from '../support/http.js'
import { handshake, notification } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

t.test('a call that is not ready keeps no arguments of its earlier runs, whose signals still abort', async (t) => {
  const runs = []
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {} })
    .tool('poll', { input: { type: 'object' } }, async ({ large }, { signal }) => {
      runs.push({ large: new WeakRef(large), signal })
      return { resultType: 'input_required', requestState: 'later' }
    })
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  const calling = send(url, handshake('tools/call', { name: 'poll', arguments: { large: {} } }, { headers }))
  await until(() => runs.length >= 4)
  collectGarbage()
  t.strictSame(runs[1].large.deref(), undefined)
  await send(url, { headers, body: notification('notifications/cancelled', { requestId: 7 }) })
  await calling
  t.ok(runs[1].signal.aborted)
})
