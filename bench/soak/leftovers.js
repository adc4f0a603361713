import { open, send, sleep, start } from '../../test/support/http.js'
import { initialize, modern, rpc } from '../../test/support/messages.js'
import { shakeHands } from '../../test/support/servers.js'
import { check, mib, repeat, scaled } from './checks.js'

export const IDLE_TIMEOUT = 60_000
export const MAX_SESSIONS = scaled(10_000)
const STREAMS_OF_A_KIND = scaled(500)

const describe = ({ heap, timers, sockets }) => `${mib(heap)}, ${timers} timers, ${sockets} sockets`

async function snapshot (server) {
  await sleep(500)
  return server.ask()
}

function checkReturn (before, peak, after) {
  const hasReturned = after.heap - before.heap < 3 && after.timers <= before.timers && after.sockets <= before.sockets
  check(peak.timers > before.timers && hasReturned, `${describe(before)} before; ${describe(peak)} at the peak; ${describe(after)} after`)
}

export async function abandonedSessions (server) {
  const url = `${server.origin}/sessions`
  // To warm up: compiled code counts as heap.
  await repeat(300, async () => send(url, { method: 'DELETE', headers: await shakeHands(url) }))
  const before = await snapshot(server)
  const oldest = await shakeHands(url)
  await repeat(MAX_SESSIONS - 1, () => shakeHands(url))
  const { status } = await send(url, { body: initialize() })
  const displaced = await send(url, { headers: oldest, body: rpc('ping') })
  check(status === 200 && displaced.status === 404,
    `session ${MAX_SESSIONS + 1} gets ${status}, and the longest idle one then gets ${displaced.status}`)
  const peak = await snapshot(server)
  await sleep(IDLE_TIMEOUT)
  checkReturn(before, peak, await snapshot(server))
}

export async function droppedStreams (server) {
  const [sdk, typed] = [`${server.origin}/sdk`, `${server.origin}/typed`]
  const wait = modern('tools/call', { name: 'wait', _meta: { progressToken: 1 } })
  const sessions = []
  await repeat(STREAMS_OF_A_KIND, async () => sessions.push(await shakeHands(sdk)))
  const openAll = async () => {
    const streams = []
    await repeat(STREAMS_OF_A_KIND, async (index) => streams.push(
      await open(sdk, { method: 'GET', headers: sessions[index] }),
      await open(sdk, modern('subscriptions/listen', { notifications: { toolsListChanged: true } })),
      await open(sdk, wait),
      await open(typed, wait)
    ))
    return streams
  }
  // Once to warm up: compiled code counts as heap.
  for (const { drop } of await openAll()) drop()
  const before = await snapshot(server)
  const streams = await openAll()
  check(streams.every(({ headers }) => headers['content-type'] === 'text/event-stream'), `${streams.length} streams open`)
  const peak = await snapshot(server)
  for (const { drop } of streams) drop()
  checkReturn(before, peak, await snapshot(server))
}

export async function deafReaders (server) {
  const url = `${server.origin}/sdk`
  const uri = `test://${'x'.repeat(10_000)}`
  const listen = modern('subscriptions/listen', { notifications: { resourceSubscriptions: [uri] } })
  // Once to warm up: compiled code counts as heap.
  await send(url, { method: 'DELETE', headers: await shakeHands(url) })
  await send(url, modern('tools/list'))
  const before = await snapshot(server)
  const headers = await shakeHands(url)
  await send(url, { headers, body: rpc('resources/subscribe', { uri }) })
  const readers = [start(url, { method: 'GET', headers }), start(url, listen)]
  for (const { response } of readers) (await response).on('error', () => {})
  const samples = []
  for (let lot = 0; lot < 50; lot++) {
    await send(`${server.origin}/update`, { body: { uri, times: 400 } })
    samples.push(await server.ask())
  }
  const peak = samples.reduce((most, sample) => sample.heap > most.heap ? sample : most)
  // Until they count as stopped, they may fill `unsentBytes`. The session's log holds 16 MiB more.
  check(peak.heap - before.heap < 128 + 2 * 16, `200 MB sent to each of 2 readers that never read: the heap grew by ${mib(peak.heap - before.heap)}`)
  // A reader counts as stopped after two seconds.
  await sleep(3000)
  const { sockets } = await snapshot(server)
  check(sockets === before.sockets, `${before.sockets + 2 - sockets} of them were cut off`)
  // The session keeps its last events, in case its client resumes the stream.
  await send(url, { method: 'DELETE', headers })
  checkReturn(before, peak, await snapshot(server))
  for (const { drop } of readers) drop()
}
