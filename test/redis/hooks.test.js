import t from 'tap'
import { httpError, record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { notification, rpc } from '../support/messages.js'
import { needs } from '../support/process.js'
import { callTool, startInstances, startProxy, startRedis } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')

/** A session at `home`, whose requests `receiver` relays. */
async function startPair (t, options) {
  const redis = await startRedis(t)
  const proxy = await startProxy(t, redis.port)
  const [home] = await startInstances(t, proxy, 1, { timeout: 5000, ...options })
  const [receiver] = await startInstances(t, redis, 1, { timeout: 1000, ...options })
  const headers = await shakeHands(home.url)
  const post = (body) => open(receiver.url, { headers, body })
  return { proxy, home, receiver, headers, post, atHome: record(home.server), seen: record(receiver.server) }
}

t.test('hooks run on the instance that received a relayed call', redisNeeded, async (t) => {
  const { home, receiver, post, seen, atHome } = await startPair(t)
  receiver.server.addHook('preCall', ({ name }) => { if (name === 'log') throw httpError(429) })
  const call = async (body) => (await post(body)).ended
  for (const name of ['about', 'fail', 'log']) await call(callTool(name))
  await call(rpc('resources/read', { uri: 'test://broken' }))
  for (const thrown of ['text', { code: 1n }]) {
    home.probe.run = () => { throw thrown }
    await call(callTool('run'))
  }
  await post(callTool('wait'))
  await until(() => home.probe.waiting)
  await call(notification('notifications/cancelled', { requestId: 'wait' }))
  t.strictSame(await seen.ended(7), ['about ok', 'fail tool-error', 'log refused', 'test://broken error', 'run tool-error', 'run tool-error', 'wait cancelled'])
  t.strictSame(seen.after.map(({ error }) => error?.message), [undefined, 'secret', 'No.', 'secret', 'text', 'A value that cannot be read', undefined])
  t.strictSame([seen.after[3].error.code, seen.after[0].client.name], [14, 'test'])
  t.match(seen.after[1].error.stack, 'servers.js')

  const left = await post(callTool('wait'))
  await until(() => home.probe.waiting === 2)
  left.drop()
  await until(() => seen.before.at(-1).request.raw.socket.closed)
  home.probe.release()
  t.strictSame((await seen.ended(8)).slice(7), ['wait ok'], 'the call of a client that has left is followed to its end')
  t.strictSame([atHome.before, atHome.after], [[], []])
})

for (const fate of ['is cut off', 'shuts down', 'outlives the receiver']) {
  t.test(`a relayed call is an error if its home ${fate}`, redisNeeded, async (t) => {
    const { proxy, home, receiver, post, seen } = await startPair(t, { shutdownGrace: 1 })
    const call = await post(callTool('wait'))
    await until(() => home.probe.waiting)
    if (fate === 'is cut off') proxy.cut()
    else await (fate === 'shuts down' ? home : receiver).app.close()
    await call.ended
    await seen.ended()
    await receiver.app.close()
    t.strictSame(await seen.ended(), ['wait error'])
    t.match(seen.after[0].error.message, 'may have run')
  })
}

t.test('a hand-over runs no session hook, and each call ends once', redisNeeded, async (t) => {
  const { home, receiver, headers, post, seen, atHome } = await startPair(t)
  await post(callTool('wait'))
  await until(() => home.probe.waiting)
  const closed = home.app.close()
  await until(() => !home.server.stats().ready)
  home.probe.release()
  await seen.ended()
  await (await post(callTool('about'))).ended
  await closed
  await send(receiver.url, { headers, body: rpc('ping') })
  t.strictSame(await seen.ended(3), ['wait ok', 'about ok', 'ping ok'])
  t.strictSame([atHome.sessions, seen.sessions], [[], []])
  await send(receiver.url, { method: 'DELETE', headers })
  t.strictSame(seen.reasons(), ['deleted'])
})
