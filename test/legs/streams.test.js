import { once } from 'node:events'
import net from 'node:net'
import compress from '@fastify/compress'
import cors from '@fastify/cors'
import helmet from '@fastify/helmet'
import rateLimit from '@fastify/rate-limit'
import t from 'tap'
import { loggingApp } from '../support/endpoint.js'
import { checkEveryLeg } from '../support/eras.js'
import { open, send, sleep, start as startRequest, until } from '../support/http.js'
import { modern, wire } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

checkEveryLeg(t, {
  async 'Fastify\'s plugins and hooks apply, and compression holds no event back' (t, start) {
    const app = loggingApp().register(cors, { origin: true }).register(helmet).register(rateLimit, { max: 100 })
    app.register(compress, { threshold: 1, customTypes: /./ }).addHook('onSend', async (_request, reply) => { reply.header('x-hook', 'ran') })
    const { url, call, probe } = await start({ app })
    const headers = { origin: 'http://localhost', 'accept-encoding': 'gzip' }
    const applied = { 'access-control-allow-origin': headers.origin, 'x-content-type-options': 'nosniff', 'x-ratelimit-limit': '100', 'x-hook': 'ran' }
    const json = await send(url, call('add', { a: 1, b: 2 }, { headers: { ...headers, accept: 'application/json' } }))
    t.match(json.headers, { ...applied, 'content-encoding': 'gzip' })
    const stream = await open(url, call('wait', {}, { headers, progress: true }))
    t.match(stream.headers, { ...applied, 'content-type': 'text/event-stream', 'x-accel-buffering': 'no', 'content-encoding': undefined })
    t.equal(Number(stream.headers['x-ratelimit-remaining']), json.headers['x-ratelimit-remaining'] - 1)
    await until(() => stream.last?.method === 'notifications/progress')
    probe.release()
    t.ok(await stream.ended)
    t.match(stream.last, { id: 7, result: { content: [{ text: 'released' }] } })
  },

  async 'a quiet stream gets keep-alive comments' (t, start) {
    const { url, call, probe } = await start()
    let tick
    t.capture(globalThis, 'setInterval', (callback) => {
      tick = callback
      return { unref () {} }
    })
    const stream = await open(url, call('wait', {}, { progress: true }))
    await until(() => stream.messages.length > 0)
    tick()
    t.ok(await until(() => stream.text.endsWith('\n\n: keep-alive\n\n')))
    probe.release()
  },

  async 'a disconnect aborts a call, unless a session carries it' (t, start) {
    for (const progress of [false, true]) {
      const { app, url, call, probe, hasSession } = await start()
      const { drop } = startRequest(url, call('wait', {}, { progress }))
      await until(() => probe.waiting === 1)
      drop()
      await (hasSession ? sleep(50) : until(() => probe.aborted))
      t.equal(probe.aborted, hasSession ? 0 : 1)
      probe.release()
      t.strictSame(app.lines.filter(({ level }) => level >= 50), [])
    }
  },

  async 'awaited notifications wait for a slow reader, and all arrive' (t, start) {
    const { url, call, probe } = await start()
    const response = await startRequest(url, call('flood', { count: 400 }, { progress: true })).response
    await sleep(200)
    t.ok(probe.sent < 400)
    const body = Buffer.concat(await response.toArray()).toString()
    t.equal(body.split('notifications/progress').length, 401)
    t.match(body.slice(-300), 'flooded')
  },

  async 'a reader that falls too far behind is cut off' (t, start) {
    const { app, url, call } = await start()
    const { response } = startRequest(url, call('flood', { count: 400, awaited: false }, { progress: true }))
    await until(() => app.lines.some(({ msg }) => /reader is 16 MiB behind/.test(msg)))
    await t.rejects(async () => (await response).toArray())
  }
})

/** Writes a request several times over, without waiting for an answer. */
function pipeline (url, request, times) {
  const { headers, body } = wire(request)
  const head = Object.entries({ ...headers, host: 'a', 'content-length': body.length }).map((pair) => pair.join(': ')).join('\r\n')
  const socket = Object.assign(net.connect(new URL(url).port, '127.0.0.1'), { text: '' })
  socket.on('data', (chunk) => { socket.text += chunk }).write(`POST /mcp HTTP/1.1\r\n${head}\r\n\r\n${body}`.repeat(times))
  return socket
}

for (const kind of ['sdk', 'typed']) {
  t.test(`${kind}: pipelined calls are all answered, or all aborted`, async (t) => {
    const probe = newProbe()
    const { url } = await serveLegs(t, KINDS[kind](probe))
    const dropped = pipeline(url, modern('tools/call', { name: 'wait' }), 2)
    const kept = pipeline(url, modern('tools/call', { name: 'wait' }), 3)
    await until(() => probe.waiting === 5)
    dropped.destroy()
    t.ok(await until(() => probe.aborted === 2))
    probe.release()
    t.ok(await until(() => kept.text.split('released').length === 4))
    kept.destroy()
  })

  t.test(`${kind}: a client that left before the handler leaves no call behind`, async (t) => {
    let gone
    const app = loggingApp().addHook('preHandler', ({ raw }) => (gone = once(raw.socket, 'close')))
    const { url } = await serveLegs(t, KINDS[kind](newProbe()), { app })
    const { drop } = startRequest(url, modern('tools/call', { name: 'wait' }))
    await until(() => gone !== undefined)
    drop()
    await gone
    await sleep(20)
    await app.close()
    t.strictSame(app.lines.filter(({ reason }) => reason), [])
  })
}
