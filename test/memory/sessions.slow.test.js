import t from 'tap'
import { open, send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { startCapped, times } from './capped.js'

const statusesOf = (answers) => [...new Set(answers.map(({ status }) => status))].sort()

// Each session is about 2 MB, so this heap fills after a few dozen.
t.test('80 tools with schemas made in the factory, in a heap of 150 MiB', async (t) => {
  const server = await startCapped(t, { tools: 80 }, 150)
  const ping = ({ headers }) => send(server.url, { headers, body: rpc('ping') })

  const burst = await Promise.all(times(200, () => server.begin()))
  t.strictSame(statusesOf(burst).filter((status) => status !== 503), [200], 'a burst is survived')

  const abandoned = []
  while (abandoned.length < 90) abandoned.push(await server.begin())
  t.strictSame(statusesOf(abandoned), [200], 'new clients get in, though none sends DELETE')
  t.strictSame((await ping(abandoned[0])).status, 404, 'the longest idle session gave way')
  t.strictSame((await ping(abandoned.at(-1))).status, 200)

  const held = []
  let last = await server.begin()
  while (last.status === 200 && held.length < 200) {
    held.push({ ...last, stream: await open(server.url, { method: 'GET', headers: last.headers }) })
    last = await server.begin()
  }
  t.strictSame(last.status, 503, 'with a GET stream on every session, the next is refused')
  t.strictSame(statusesOf(await Promise.all(held.map(ping))), [200], 'and none in use is lost')
  for (const { stream } of held) stream.drop()
  await until(async () => (await server.begin()).status === 200)
  t.strictSame((await server.state()).warnings, [])
})

t.test('sessions that fill the heap leave room for the largest body', async (t) => {
  const server = await startCapped(t, { tools: 80, schemas: true })
  for (let last = await server.begin(); last.status === 200; last = await server.begin()) {
    t.teardown((await open(server.url, { method: 'GET', headers: last.headers })).drop)
  }
  const params = { name: 'people', arguments: { rows: times(1_300_000, () => ({})) } }
  t.strictSame((await send(server.url, modern('tools/call', params))).last.result.isError, true)
})

t.test('calls that never end are limited, and keep no session from giving way', async (t) => {
  const server = await startCapped(t, { sessions: { max: 1 } })
  const { headers } = await server.begin()
  const batch = { headers, body: times(100, (id) => rpc('tools/call', { name: 'hang' }, id)) }
  const calls = []
  while (calls.length < 11) calls.push(await open(server.url, batch))
  t.strictSame(calls.map(({ status }) => status), [...times(10, () => 200), 429])
  t.strictSame((await server.state()).hanging, 1000)
  t.strictSame((await server.begin()).status, 503, 'while their client waits, it is in use')

  for (const { drop } of calls) drop()
  await until(async () => (await server.begin()).status === 200)
  t.strictSame((await send(server.url, { headers, body: rpc('ping') })).status, 404)
})
