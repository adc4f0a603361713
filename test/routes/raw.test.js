import { once } from 'node:events'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import t from 'tap'
import { listen, send } from '../support/http.js'
import { modern } from '../support/messages.js'
import { INTEGER, object, routesApp, tool } from '../support/routes.js'

const OVER_LIMIT = 'The route has run, but its answer is over the limit of 100 bytes.'

t.test('a route that closes its connection fails its call', async (t) => {
  let close
  const { app, text } = await routesApp(t, (app) => app.get('/a', tool('a'), (request, reply) => {
    reply.hijack()
    setImmediate(close, request.raw)
  }))
  const ways = [(raw) => raw.socket.destroy(), (raw) => raw.socket.end('bytes'), (raw) => raw.connection.destroy(new Error('gone')), (raw) => raw.destroy()]
  for (close of ways) t.equal(await text('a'), 'Internal error.', String(close))
  t.equal(app.lines.filter(({ msg }) => msg === 'MCP handler failed').length, ways.length)
})

t.test('a request that has been read can be destroyed before its answer', async (t) => {
  const { text } = await routesApp(t, (app) => app.post('/a', tool('a', { body: object({}) }), async ({ raw }) => {
    await once(raw.destroy(), 'close')
    return 'answered'
  }))
  t.equal(await text('a'), 'answered')
})

t.test('the socket has the caller\'s addresses, and early hints are taken', async (t) => {
  const { app } = await routesApp(t, (app) => app.get('/a', tool('a'), async (request, reply) => {
    request.raw.setTimeout(1000)
    await new Promise((resolve) => reply.raw.writeEarlyHints({ link: '</a.css>; rel=preload' }, resolve))
    return { ...reply.raw.socket.address(), from: request.raw.connection.remoteAddress }
  }))
  const url = await listen(t, app)
  const { last } = await send(url, modern('tools/call', { name: 'a' }))
  t.strictSame(last.result.structuredContent, await (await fetch(new URL('/a', url))).json())
})

t.test('a writer that waits for each write learns that the limit has closed its response', async (t) => {
  const waits = {
    callback: (raw) => new Promise((resolve) => raw.write('x'.repeat(30), resolve)),
    drain: async (raw) => { if (!raw.write('x'.repeat(30))) return once(raw, 'drain').then(() => raw.closed) }
  }
  for (const wait of Object.values(waits)) {
    let writing
    async function write (raw) {
      let count = 1
      while (count < 1000 && !await wait(raw)) count++
      return count
    }
    const { text } = await routesApp(t, (app) => app.get('/a', tool('a'), (_request, reply) => { writing = write(reply.hijack().raw) }), { maxResponseBytes: 100 })
    t.equal(await text('a'), OVER_LIMIT)
    t.equal(await writing, 4)
  }
})

t.test('an answer that is compressed though nobody asked is decoded, within the limit', async (t) => {
  let answer
  const { text } = await routesApp(t, (app) => app.get('/a', tool('a', { response: { 200: object({ a: INTEGER }) } }), (_request, reply) =>
    reply.type('application/json').header('content-encoding', answer.encoding).send(answer.body)), { maxResponseBytes: 100 })
  const json = '{"a":1}'
  for (const [encoding, body, expected] of [
    ['GZIP', gzipSync(json), json],
    ['deflate', deflateSync(json), json],
    ['br', brotliCompressSync(json), json],
    ['identity', json, json],
    ['gzip', '', '200 OK'],
    ['gzip', gzipSync(' '.repeat(101)), OVER_LIMIT],
    ['gzip', json, 'Internal error.'],
    ['compress', json, 'The route has run, but its answer is encoded as "compress".']
  ]) {
    answer = { encoding, body }
    t.equal(await text('a'), expected, encoding)
  }
})
