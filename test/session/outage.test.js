// A client that resumes a call while the cluster cannot reach the call's session.
import t from 'tap'
import { open, until } from '../support/http.js'
import { text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { callTool, eventIds, resume, startInstances, startProxy, startRedis } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

async function leaveCall ({ url }) {
  const headers = await shakeHands(url)
  const call = await open(url, { headers, body: callTool('wait', 1, 'p') })
  await until(() => call.last)
  call.drop()
  return { headers, lastId: eventIds(call).at(-1) }
}

t.test('a call that is resumed during an outage gets its result afterwards', needs('redis-server'), async (t) => {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [[home], [receiver]] = [await startInstances(t, redis, 1), await startInstances(t, proxy, 1)]
  const { headers, lastId } = await leaveCall(home)
  proxy.cut()
  await until(() => !receiver.server.stats().ready)
  const resumed = await resume(receiver.url, headers, lastId)
  t.equal((await resume(receiver.url, headers)).status, 503, 'a new GET stream is refused')
  proxy.isCut = false
  home.probe.release()
  await resumed.ended
  t.strictSame([resumed.messages, home.probe.waiting], [[{ jsonrpc: '2.0', id: 1, result: text('released') }], 1])
})

t.test('a call whose home is gone fails at once, also where its session finds no room', needs('redis-server'), async (t) => {
  const [home, full] = await startInstances(t, await startRedis(t), 2, { sessions: { max: 1 }, shutdownGrace: 1 })
  await open(full.url, { method: 'GET', headers: await shakeHands(full.url) })
  const { headers, lastId } = await leaveCall(home)
  await home.app.close()
  const resumed = await resume(full.url, headers, lastId)
  await resumed.ended
  t.match(resumed.messages, [{ id: 1, error: { message: /was lost/ } }])
})
