// Many large results at once, in a process whose heap is capped.
import t from 'tap'
import { send, sleep, start } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { taskClient } from '../support/tasks.js'
import { startServer } from './bursts.js'
import { times } from './capped.js'

const MIB = 2 ** 20
const NO_ROOM = /no room for its result/

t.setTimeout(300_000)

const large = (args) => modern('tools/call', { name: 'large', arguments: args })

/** Keeps only the size of a response, and its beginning. */
async function read (incoming, bytesPerSecond = Infinity) {
  const answer = { bytes: 0, head: '' }
  const began = Date.now()
  for await (const chunk of incoming) {
    if (answer.bytes < 300) answer.head += chunk.subarray(0, 300)
    answer.bytes += chunk.length
    const early = began + 1000 * answer.bytes / bytesPerSecond - Date.now()
    if (early > 0) await sleep(early)
  }
  return answer
}

async function stall (t, url, request) {
  const { response, drop } = start(url, request)
  t.teardown(drop)
  await response.then((incoming) => incoming.on('error', () => {}), () => {})
}

t.test('a heap that the app has nearly filled refuses no task', async (t) => {
  const client = taskClient((await startServer(t, 256, { ballastMiB: 180 })).url)
  const { taskId } = (await client.call('large', { size: 10 })).last.result
  t.equal((await client.reaches(taskId, 'completed')).result.content[0].text.length, 10)
})

t.test('the limits follow the old generation, however large the young one is', async (t) => {
  for (const flags of [
    ['--max-old-space-size=256'],
    ['--max_old_space_size=256', '--max-semi-space-size=512'],
    ['--max-heap-size=640', '--max-semi-space-size=128']
  ]) {
    const { limits } = await (await startServer(t, undefined, {}, flags)).state()
    t.equal(limits.unsentBytes, 64 * MIB, flags.join(' '))
  }
})

t.test('from Node 23 on, the limits leave out a larger young generation', async (t) => {
  const limitOn = async (node) => {
    const preload = `data:text/javascript,Object.defineProperty(process.versions,'node',{value:'${node}'})`
    return (await (await startServer(t, undefined, {}, ['--max-heap-size=1024', '--import', preload])).state()).limits.keptRequestBytes
  }
  t.equal(await limitOn('22.0.0') - await limitOn('24.0.0'), 3 * (64 - 16) * MIB / 4)
})

for (const kind of ['typed', 'sdk']) {
  t.test(`${kind}: 60 results that nobody reads fit a nearly full heap`, async (t) => {
    const server = await startServer(t, 300, { kind, ballastMiB: 190 })
    await Promise.all(times(60, () => stall(t, server.url, large({ size: 8 * MIB }))))
    const { last } = await send(server.url, large({ size: 8 * MIB }))
    t.equal(last.result.content[0].text.length, 8 * MIB)
  })

  t.test(`${kind}: 100 calls that end together with one string all arrive`, async (t) => {
    const server = await startServer(t, 512, { kind })
    const request = large({ size: 8 * MIB, isShared: true, together: 100 })
    const answers = await Promise.all(times(100, async () => read(await start(server.url, request).response)))
    t.equal(answers.filter(({ bytes }) => bytes > 8 * MIB).length, 100)
    t.strictSame((await server.state()).warnings, [])
  })

  for (const accept of ['application/json', 'application/json, text/event-stream']) {
    t.test(`${kind}: a batch that is larger than the budget arrives whole for ${accept}`, async (t) => {
      const server = await startServer(t, 128, { kind })
      const headers = { ...(kind === 'sdk' && (await server.begin()).headers), accept }
      const params = { name: 'large', arguments: { size: 2 * MIB, isShared: true, together: 20 } }
      const { messages } = await send(server.url, { headers, body: times(20, (id) => rpc('tools/call', params, id)) })
      t.strictSame(messages.map(({ result }) => result.content[0].text.length), times(20, () => 2 * MIB))
    })
  }
}

t.test('of results that differ, each arrives or gets an error', async (t) => {
  const server = await startServer(t, 256)
  const answers = await Promise.all(times(60, async () => read(await start(server.url, large({ size: 8 * MIB })).response)))
  t.strictSame(answers.filter(({ bytes, head }) => bytes < 8 * MIB && !NO_ROOM.test(head)), [])
})

t.test('a steady reader outlasts those that have stopped', async (t) => {
  const server = await startServer(t, 256)
  const steady = read(await start(server.url, large({ size: 24 * MIB })).response, 4 * MIB)
  await Promise.all(times(24, () => stall(t, server.url, large({ size: 8 * MIB, isShared: true }))))
  t.ok((await steady).bytes > 24 * MIB)
  t.match((await server.state()).warnings, [/^Cut off/])
})
