import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { record } from '../support/hooks.js'
import { send, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'

t.test('the reads that vet a listen stream stop when its client leaves', async (t) => {
  const signals = []
  const server = typedServer({ name: 'test', version: '1' }).method('resources/read', {}, async (_params, { signal }) => {
    signals.push(signal)
    await until(() => seen.after.length > 0)
    return { contents: [] }
  })
  const seen = record(server)
  const { url } = await serveLegs(t, server)
  const leaving = new AbortController()
  const notifications = { resourceSubscriptions: ['note://a', 'note://b', 'note://c'] }
  send(url, modern('subscriptions/listen', { notifications }), { signal: leaving.signal }).catch(() => {})
  await until(() => signals.length === 1)
  leaving.abort()
  await seen.ended()
  await send(url, modern('server/discover'))
  t.strictSame(signals.map(({ aborted }) => aborted), [true])
})
