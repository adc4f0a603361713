import { AsyncLocalStorage } from 'node:async_hooks'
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
import { modern, text, wire } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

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

  async 'compression holds no event back when a hook has assigned request.headers' (t, start) {
    const app = loggingApp().register(compress, { threshold: 1, customTypes: /./ })
    app.addHook('onRequest', async (request) => { request.headers = { 'x-user': 'a' } })
    const { url, call, probe } = await start({ app })
    const stream = await open(url, call('wait', {}, { headers: { 'accept-encoding': 'gzip' }, progress: true }))
    t.equal(stream.headers['content-encoding'], undefined)
    await until(() => stream.messages.length > 0)
    probe.release()
  },

  async 'a silent call becomes a stream with keep-alive comments, if Accept names one' (t, start) {
    const { url, call, probe } = await start({ server: { keepAlive: 20 } })
    const json = send(url, call('wait', {}, { headers: { accept: '*/*' } }))
    await until(() => probe.waiting === 1)
    const stream = await open(url, call('wait'))
    await until(() => stream.text.endsWith('\n\n: keep-alive\n\n: keep-alive\n\n'))
    probe.release()
    await stream.ended
    t.strictSame([stream.last.result.content, (await json).last.result.content], [text('released').content, text('released').content])
    t.match((await json).headers['content-type'], /^application\/json/)
  },

  async 'characters that some clients take for line breaks are escaped in a stream' (t, start) {
    const { url, call, probe } = await start()
    const awkward = 'a\u2028b\u2029c\u0085d\\\u2028'
    probe.run = (_args, { progress }) => progress(1, 1, awkward).then(() => text(awkward))
    const answer = await send(url, call('run', {}, { progress: true }))
    t.notMatch(answer.text, /[\u0085\u2028\u2029]/)
    t.strictSame([answer.messages[0].params.message, answer.last.result.content[0].text], [awkward, awkward])
  },

  async 'a large result arrives whole, in a stream and as JSON' (t, start) {
    const { url, call, probe } = await start()
    const large = 'a😀'.repeat(100_000)
    probe.run = (_args, { progress }) => progress(1).then(() => text(large))
    for (const options of [{}, { progress: true }, { headers: { accept: 'application/json' } }]) {
      t.ok((await send(url, call('run', {}, options))).last.result.content[0].text === large)
    }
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

  t.test(`${kind}: requests that arrive together run in their order, each in its async context`, async (t) => {
    const storage = new AsyncLocalStorage()
    const seen = []
    let read = 0
    const app = loggingApp().addHook('preHandler', (_request, _reply, done) => storage.run(++read, done))
    const run = () => {
      seen.push({ read, own: storage.getStore() })
      return { content: [] }
    }
    const { url } = await serveLegs(t, KINDS[kind]({ ...newProbe(), run }), { app })
    const runThree = async (padding) => {
      const socket = pipeline(url, modern('tools/call', { name: 'run', arguments: { padding } }), 3)
      await until(() => seen.length === 3)
      socket.destroy()
      return seen.splice(0)
    }
    t.strictSame(await runThree(''), [1, 2, 3].map((own) => ({ read: own, own })))
    t.strictSame(await runThree('x'.repeat(4096)), [4, 5, 6].map((own) => ({ read: own, own })))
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

t.test('Fastify\'s handlerTimeout spares standing streams', async (t) => {
  const server = KINDS.sdk(newProbe())
  const ended = []
  const app = loggingApp({ handlerTimeout: 500 }).register(cors, { origin: true })
  app.addHook('onResponse', async ({ method, url }) => { ended.push(`${method} ${url}`) }).get('/silent', () => {})
  const { url } = await serveLegs(t, server, { app })
  const headers = { origin: 'http://localhost' }
  const streams = [
    await open(url, { method: 'GET', headers: await shakeHands(url, { headers }) }),
    await open(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }, { headers }))
  ]
  t.equal((await send(new URL('/silent', url), { method: 'GET' })).status, 503, 'the time is up')
  server.notify.toolsChanged()
  await until(() => streams.every(({ last }) => last?.method === 'notifications/tools/list_changed'))
  await app.close()
  for (const stream of streams) t.strictSame([stream.headers['access-control-allow-origin'], await stream.ended], [headers.origin, true])
  t.ok(ended.includes('GET /mcp'))
})
