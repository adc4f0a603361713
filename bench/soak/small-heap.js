// Trials with a server of their own: 80 tools whose schemas are made in the factory, in 300 MiB.
import { clientOf, listenTo, times } from '../../test/memory/capped.js'
import { open } from '../../test/support/http.js'
import { startChild } from '../child.js'
import { check, mib, repeat, scaled } from './checks.js'

const CLIENTS = scaled(1000)
const FLAGS = ['--expose-gc', '--max-old-space-size=300']

const withSmallHeap = (trial) => async () => {
  const child = await startChild('../test/memory/server.js', { tools: 80 }, FLAGS)
  try {
    await trial(clientOf(child.origin))
  } finally {
    await child.stop()
  }
}

const count = (answers, wanted) => answers.filter(({ status }) => status === wanted).length

export const heavySessions = withSmallHeap(async (server) => {
  const answers = []
  await repeat(CLIENTS, async () => answers.push(await server.begin()), 4)
  check(count(answers, 200) === CLIENTS,
    `300 MiB, 80 tools: ${count(answers, 200)} of ${CLIENTS} clients get in; ` +
    `heap ${mib(await server.heap() / 2 ** 20)}`)

  const burst = await Promise.all(times(200, () => server.begin()))
  const [admitted, refused] = [count(burst, 200), count(burst, 503)]
  check(admitted > 0 && admitted + refused === 200,
    `of 200 at once, ${admitted} get in and ${refused} get 503`)

  const streams = []
  let last = await server.begin()
  while (last.status === 200 && streams.length < 1000) {
    streams.push(await open(server.url, { method: 'GET', headers: last.headers }))
    last = await server.begin()
  }
  check(last.status === 503 && await server.isServing(),
    `with ${streams.length} sessions that hold a GET stream, the next gets ${last.status}`)
  for (const { drop } of streams) drop()
})

export const listenStreamSize = withSmallHeap(async (server) => {
  const streams = []
  const listen = async () => {
    streams.push(await open(server.url, listenTo({ toolsListChanged: true })))
  }
  // The first ones warm up: compiled code counts as heap.
  await repeat(30, listen, 4)
  const before = await server.heap()
  await repeat(200, listen, 4)
  const size = (await server.heap() - before) / 200
  const areOpen = streams.every(({ last }) => last.method?.endsWith('/acknowledged'))
  check(areOpen && size < 50_000, `80 tools: ${(size / 1000).toFixed(1)} kB for each of 200`)
  for (const { drop } of streams) drop()
})
