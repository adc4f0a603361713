// Streams that break, and go on through another instance than the session's home.
import t from 'tap'
import { callText, connect, DEFAULT, V1 } from '../support/clients.js'
import { open, send, until } from '../support/http.js'
import { rpc, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import {
  callTool, eventIds, resume, startInstances, startProxy, startRedis
} from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')
const urisIn = ({ messages }) => messages.flatMap(({ params }) => params?.uri ?? [])
const uris = (...numbers) => numbers.map((number) => `test://${number}`)

/** Begins a session that hears of the resources `test://1` to `test://4`. */
async function subscribedSession (url) {
  const headers = await shakeHands(url)
  for (const uri of uris(1, 2, 3, 4)) {
    await send(url, { headers, body: rpc('resources/subscribe', { uri }) })
  }
  return headers
}

function announce ({ server }, ...numbers) {
  for (const uri of uris(...numbers)) server.notify.resourceUpdated(uri)
}

t.test('a call\'s stream resumes on another instance, for its session alone', redisNeeded, async (t) => {
  const [home, first, second] = await startInstances(t, await startRedis(t), 3)
  const [headers, sibling] = [await shakeHands(home.url), await shakeHands(home.url)]
  const call = await open(first.url, { headers, body: callTool('wait', 1, 'p') })
  await until(() => call.last)
  call.drop()
  const [opening, progress] = eventIds(call)

  const resumed = await resume(second.url, headers, progress)
  home.probe.release()
  await resumed.ended
  const response = { jsonrpc: '2.0', id: 1, result: text('released') }
  t.strictSame([resumed.messages, home.probe.waiting], [[response], 1])
  t.equal((await resume(first.url, headers, eventIds(resumed).at(-1))).status, 204)

  for (const { url } of [home, second]) {
    t.equal((await resume(url, { ...headers, 'x-user': 'another' }, opening)).status, 404)
    const foreign = await resume(url, sibling, opening)
    await foreign.ended
    t.strictSame(foreign.messages.map(({ id, error }) => [id, error?.code]), [[1, -32603]])
  }
  const fromStart = await resume(first.url, headers, opening)
  await fromStart.ended
  t.strictSame(fromStart.messages, [call.last, response], 'a finished stream comes from the log')
})

t.test('the GET stream resumes on another instance, for its session alone', redisNeeded, async (t) => {
  const [home, first, second] = await startInstances(t, await startRedis(t), 3)
  const [headers, sibling] = [await subscribedSession(home.url), await subscribedSession(home.url)]
  const stream = await open(first.url, { method: 'GET', headers })
  announce(home, 1)
  await until(() => stream.last)
  stream.drop()
  const lastId = eventIds(stream).at(-1)
  announce(home, 2, 3)

  t.equal((await resume(second.url, { ...headers, 'x-user': 'another' }, lastId)).status, 404)
  const foreign = await resume(second.url, sibling, lastId)
  const resumed = await resume(second.url, headers, lastId)
  announce(first, 4)
  await until(() => [foreign, resumed].every((reader) => urisIn(reader).length === (reader === foreign ? 5 : 3)))
  t.strictSame([stream, resumed, foreign].map(urisIn), [uris(1), uris(2, 3, 4), uris(1, 2, 3, 4, 4)], 'a stream that cannot be resumed is told to read all again')
})

t.test('a relayed GET stream loses and repeats nothing over an outage', redisNeeded, async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [[home], [receiver]] = [await startInstances(t, redis, 1), await startInstances(t, proxy, 1)]
  const headers = await subscribedSession(home.url)
  const stream = await open(receiver.url, { method: 'GET', headers })
  announce(home, 1)
  await until(() => stream.last)
  proxy.cut()
  announce(home, 2)
  await until(() => receiver.app.lines.some(({ msg }) => /lost Redis/.test(msg)))
  announce(home, 3)
  proxy.isCut = false
  await until(() => urisIn(stream).includes('test://3'))
  announce(home, 4)
  await until(() => urisIn(stream).includes('test://4'))
  t.strictSame(urisIn(stream), uris(1, 2, 3, 4))
})

for (const setup of [DEFAULT, V1]) {
  t.test(`closeSSE() works through a relay, with the ${setup.name} client`, redisNeeded, async (t) => {
    const [home, receiver] = await startInstances(t, await startRedis(t), 2)
    const resumedFrom = []
    const logged = []
    const relayAllButInitialize = (_url, init) => {
      const headers = new Headers(init.headers)
      if (headers.has('last-event-id')) resumedFrom.push(headers.get('last-event-id').split('.')[0])
      return fetch(headers.has('mcp-session-id') ? receiver.url : home.url, init)
    }
    const client = await connect(t, setup, home.url, { fetch: relayAllButInitialize })
    client.fallbackNotificationHandler = async ({ params }) => { logged.push(params.data) }
    t.equal(await callText(client, 'pause'), 'resumed')
    t.strictSame([logged, resumedFrom, receiver.probe.built], [['before', 'after'], ['pending'], 0])
    // If the client left first, fetch would replace the socket of its aborted GET with one that
    // never sends a request, and Node's server.close() waits for such a socket.
    await receiver.app.close()
  })
}
