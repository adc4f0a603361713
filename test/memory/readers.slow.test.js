import t from 'tap'
import { open, send, start, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { listenTo, startCapped, times } from './capped.js'

t.setTimeout(180_000)

/** Sends `count` requests whose responses are not read. */
async function stall (t, count, url, request) {
  const readers = times(count, () => start(url, request))
  t.teardown(() => readers.forEach(({ drop }) => drop()))
  // One that is cut off at once may not even get its headers.
  await Promise.allSettled(readers.map(async ({ response }) => {
    (await response).on('error', () => {})
  }))
}

const countCut = async (server) =>
  (await server.state()).warnings.filter((line) => line.startsWith('Cut off')).length

t.test('stalled listen streams are cut, and one that reads gets everything', async (t) => {
  const server = await startCapped(t)
  const uris = times(70, (index) => `test://${index}/${'x'.repeat(10_000)}`)
  const request = listenTo({ resourceSubscriptions: uris })
  const reader = await start(server.url, request).response
  t.teardown(() => reader.destroy())
  let events = 0
  // Only the acknowledgement and the events end a line with a brace.
  let previous = ''
  reader.setEncoding('utf8').on('data', (chunk) => {
    events += (previous + chunk).split('}\n').length - 1
    previous = chunk.at(-1)
  })
  await stall(t, 40, server.url, request)

  for (let lot = 1; lot <= 20; lot++) {
    await server.notify('resourceUpdated', { uris })
    // An event that is still waiting would absorb its repeat in the next lot.
    await until(() => events > lot * uris.length || reader.destroyed)
  }
  t.strictSame([events - 1, reader.destroyed], [1400, false])
  t.ok(await until(async () => await countCut(server) >= 20), 'most of the stalled ones are cut')
  t.ok(await server.isServing())
})

t.test('stalled readers of large JSON results are cut', async (t) => {
  const server = await startCapped(t)
  const request = modern('tools/call', { name: 'large' })
  await stall(t, 40, server.url, request)
  t.ok(await countCut(server) >= 20)
  const { last } = await send(server.url, request)
  t.strictSame(last.result.content[0].text.length, 8 * 2 ** 20, 'a reader gets its whole result')
})

t.test('large results that finish together all reach readers that keep up', async (t) => {
  const server = await startCapped(t)
  const answers = await Promise.all(times(6, () => send(server.url, modern('tools/call', { name: 'large' }))))
  t.strictSame(await Promise.all(answers.map(({ ended }) => ended)), times(6, () => true))
})

t.test('listen streams with very large filters are refused before they fill the heap', async (t) => {
  const server = await startCapped(t)
  const request = listenTo({ resourceSubscriptions: times(100_000, (index) => `test://${index}/${'x'.repeat(16)}`) })
  const isRefused = async () => {
    const { response, drop } = start(server.url, request)
    t.teardown(drop)
    return (await response).on('error', () => {}).resume().headers['content-type'].startsWith('application/json')
  }
  await until(isRefused, 60_000)
  t.ok(await server.isServing())
})

t.test('a listen stream keeps no server, and gets one event for many repeats', async (t) => {
  const server = await startCapped(t, { tools: 50 })
  const streams = []
  t.teardown(() => streams.forEach(({ drop }) => drop()))
  const request = listenTo({ toolsListChanged: true, resourcesListChanged: true })
  const heapWith = async (count) => {
    while (streams.length < count) streams.push(await open(server.url, request))
    return server.heap()
  }
  const before = await heapWith(15)
  const size = (await heapWith(55) - before) / 40
  t.ok(size < 50_000, `${size} bytes for each`)

  await server.notify('toolsChanged', { times: 100 })
  await until(() => streams.every(({ text }) => text.includes('tools/list_changed')))
  t.strictSame(streams.map(({ messages }) => messages.length), times(55, () => 2))
})
