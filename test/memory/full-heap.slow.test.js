import t from 'tap'
import { send } from '../support/http.js'
import { rpc } from '../support/messages.js'
import { startCapped } from './capped.js'

t.test('no session ends when the app fills the heap with a cache of its own', async (t) => {
  const server = await startCapped(t, {}, 256)
  const sessions = []
  const beginUpTo = async (count) => { while (sessions.length < count) sessions.push(await server.begin()) }
  await beginUpTo(100)
  // Above 80%, Node 24 ends a process for the very collections that measure its heap.
  await send(new URL('/cache', server.url), { body: { mebibytes: 168 } })
  t.ok(await server.heap() > 190 * 2 ** 20)
  await beginUpTo(120)
  const statuses = new Set()
  for (const { headers } of sessions) statuses.add((await send(server.url, { headers, body: rpc('ping') })).status)
  t.strictSame([...statuses], [200])
})
