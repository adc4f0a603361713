import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { checkEveryLeg } from '../support/eras.js'
import { record } from '../support/hooks.js'
import { open, send, start, until } from '../support/http.js'
import { handshake, initialize, modern, notification, rpc, text } from '../support/messages.js'
import { KINDS, newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

checkEveryLeg(t, {
  'each result has its outcome and the real error': async (t, begin) => {
    const { url, server, call, request, probe } = await begin()
    const seen = record(server)
    probe.run = () => ({ ...text('no'), isError: true })
    const read = (uri) => request('resources/read', { uri })
    const requests = [call('add', { a: 1, b: 2 }), call('run'), call('fail'), read('test://broken'), read('test://refused'), call('unserializable'), call('unknown'), request('no/method')]
    for (const each of requests) t.notMatch((await send(url, each)).text, 'secret')
    t.strictSame(await seen.ended(8), [
      'add ok', 'run tool-error', 'fail tool-error', 'test://broken error', 'test://refused error', 'unserializable error', 'unknown error', 'no/method error'
    ])
    const errors = seen.after.map(({ error }) => error)
    t.strictSame(errors.slice(0, 5).map((error) => error?.message), [undefined, undefined, 'secret', 'secret', 'Not yours'])
    t.strictSame([errors[5].name, errors[6].code, errors[7].code], ['TypeError', -32602, -32601])
    t.type(seen.after[0].elapsedTime, 'number')
  },

  'a disconnect cancels a call, unless a session keeps it': async (t, begin) => {
    const { app, url, server, call, probe, hasSession } = await begin()
    const seen = record(server)
    const { drop } = start(url, call('wait'))
    await until(() => probe.waiting)
    t.strictSame(server.stats().calls, 1)
    drop()
    await until(() => seen.before[0].request.raw.socket.destroyed)
    if (hasSession) probe.release()
    await seen.ended()
    await app.close()
    t.strictSame([await seen.ended(), server.stats().calls], [[hasSession ? 'wait ok' : 'wait cancelled'], 0])
  },

  'a shutdown that interrupts a call is an error': async (t, begin) => {
    const { app, url, server, call, probe } = await begin({ server: { shutdownGrace: 1 } })
    const seen = record(server)
    server.addHook('preCall', ({ name }) => name === 'run' && new Promise(() => {}))
    const responses = [send(url, call('wait')), send(url, call('run'))]
    await until(() => probe.waiting && seen.before.length === 2)
    await Promise.all([app.close(), ...responses])
    t.strictSame((await seen.ended(2)).sort(), ['run error', 'wait error'])
    for (const { error } of seen.after) t.match(error.message, 'The server shut down.')
  }
})

async function serve (t, server) {
  return { ...await serveLegs(t, server), seen: record(server) }
}

t.test('the calls of a session: initialize, cancelled, unknown session', async (t) => {
  const probe = newProbe()
  const { url, seen } = await serve(t, KINDS.sdk(probe))
  const headers = await shakeHands(url)
  const waiting = send(url, { headers, body: rpc('tools/call', { name: 'wait' }) })
  await until(() => probe.waiting)
  await send(url, { headers, body: notification('notifications/cancelled', { requestId: 7 }) })
  await waiting
  for (const id of ['0'.repeat(36), 'not an id', undefined]) await send(url, handshake('ping', {}, { headers: { 'mcp-session-id': id } }))
  t.strictSame(await seen.ended(5), ['initialize ok', 'wait cancelled', 'ping refused', 'ping refused', 'ping refused'])
  const id = headers['mcp-session-id']
  t.strictSame(seen.after.map(({ sessionId }) => sessionId), [id, id, '0'.repeat(36), undefined, undefined])
  t.match(seen.after[2].error.message, 'No such session')
})

t.test('a listen stream is a call until it ends', async (t) => {
  const { app, url, seen } = await serve(t, KINDS.sdk(newProbe()))
  const listen = (notifications) => open(url, modern('subscriptions/listen', { notifications }))
  await listen('bad')
  const dropped = await listen({ toolsListChanged: true })
  await listen({ toolsListChanged: true })
  dropped.drop()
  await seen.ended(2)
  await app.close()
  t.strictSame(await seen.ended(3), ['error', 'cancelled', 'ok'].map((outcome) => `subscriptions/listen ${outcome}`))
  t.strictSame(seen.after[0].error.code, -32602)
})

t.test('a header that contradicts an argument gives the hook an error', async (t) => {
  for (const kind of ['sdk', 'typed']) {
    const { url, seen } = await serve(t, KINDS[kind](newProbe()))
    await send(url, modern('tools/call', { name: 'regional', arguments: { region: 'eu' } }, { headers: { 'mcp-param-region': 'us' } }))
    t.strictSame(await seen.ended(), ['regional refused'])
    t.match(seen.after[0].error.message, /region/i)
  }
})

t.test('the error of a factory or an option reaches the hook', async (t) => {
  const error = new Error('secret')
  const fail = () => { throw error }
  for (const server of [sdkServer(fail), sdkServer(fail, { sessions: false }), KINDS.sdk(newProbe(), { tenant: fail })]) {
    const { url, seen } = await serve(t, server)
    for (const request of [{ body: initialize() }, modern('tools/list')]) await send(url, request)
    t.strictSame(await seen.ended(2), ['initialize error', 'tools/list error'])
    for (const call of seen.after) t.equal(call.error, error)
  }
})

for (const sessions of [{}, false]) {
  t.test(`a scope check, with sessions ${sessions ? 'on' : 'off'}`, async (t) => {
    const error = new Error('secret')
    let check = () => ({ scopes: ['admin'] })
    const { url, seen } = await serve(t, sdkServer(sdkFactory(newProbe(), (mcp) => {
      mcp.registerTool('scoped', { scopeChallenge: () => check() }, () => text('ran'))
    }), { sessions }))
    const headers = await shakeHands(url)
    const request = { headers, body: rpc('tools/call', { name: 'scoped' }) }
    for (const each of [request, modern('tools/call', { name: 'scoped' })]) t.strictSame((await send(url, each)).status, 403)
    check = () => { throw error }
    await send(url, request)
    t.strictSame(await seen.ended(4), ['initialize ok', 'scoped refused', 'scoped refused', 'scoped error'])
    t.equal(seen.after[3].error, error)
    if (!sessions) return

    let letPass
    check = () => new Promise((resolve) => { letPass = resolve })
    const { drop } = start(url, request)
    await until(() => letPass)
    drop()
    await until(() => seen.before[4].request.raw.socket.closed)
    letPass()
    t.strictSame((await seen.ended(5))[4], 'scoped ok', 'a call that runs after its client has left is not cancelled')
  })
}

t.test('with exposeErrors too, hooks see what a tool threw', async (t) => {
  for (const kind of ['sdk', 'typed']) {
    const { url, seen } = await serve(t, KINDS[kind](newProbe(), { exposeErrors: true }))
    await send(url, modern('tools/call', { name: 'fail' }))
    t.strictSame([await seen.ended(), seen.after[0].error?.message], [['fail tool-error'], 'secret'])
  }
})
