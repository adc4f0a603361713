import { once } from 'node:events'
import http from 'node:http'
import { PassThrough, Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { gunzipSync, gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import Fastify from 'fastify'
import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { endpoint, loggingApp, refused } from '../support/endpoint.js'
import { send } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { KINDS, newProbe } from '../support/servers.js'

const keepBytes = (request, bytes) => { request.rawBody = bytes }
const sized = (bytes) => `{"a":"${'x'.repeat(bytes - 8)}"}`

/** A server that reads each body to its end, calls `keep`, and only then hands the request to the app. */
async function host (t, app, keep = keepBytes) {
  await app.ready()
  const server = http.createServer(async (request, response) => {
    keep(request, await buffer(request))
    app.routing(request, response)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(async () => {
    await app.close()
    server.close().closeAllConnections()
  })
  return `http://127.0.0.1:${server.address().port}/mcp`
}

t.test('every client calls every kind of server', async (t) => {
  for (const [kind, createServer] of Object.entries(KINDS)) {
    const url = await host(t, await endpoint(createServer(newProbe()).legs))
    for (const setup of CLIENTS) {
      const client = await connect(t, setup, url)
      t.equal(await callText(client, 'add', { a: 1, b: 2 }), '3', `${kind}, ${setup.name}`)
    }
  }
})

t.test('rawBody may be a Buffer, a Uint8Array or a string', async (t) => {
  const request = modern('tools/list', { cursor: 'Zoë' })
  for (const convert of [Buffer.from, (bytes) => new Uint8Array(bytes), String]) {
    let raw
    const app = await endpoint({}, Fastify().addHook('onSend', async ({ mcpRawBody }) => { raw = mcpRawBody }))
    const url = await host(t, app, (request, bytes) => keepBytes(request, convert(bytes)))
    t.strictSame((await send(url, request)).last.body, request.body)
    t.strictSame(raw, Buffer.from(JSON.stringify(request.body)))
  }
})

t.test('the limit and the parser judge the host\'s bytes', async (t) => {
  const url = await host(t, await endpoint({ bodyLimit: 1000 }))
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
    t.equal((await send(url, { headers, body: sized(1000) })).status, 200)
    refused(t, await send(url, { headers, body: sized(1001) }), 413, -32600, /over 1000 bytes/)
    refused(t, await send(url, { headers, body: '{' }), 400, -32700, /not JSON/)
    refused(t, await send(url, { headers, body: '' }), 400, -32700, /empty/)
  }
})

t.test('bytes that the host inflated are served, within the limit', async (t) => {
  const inflate = (request, bytes) => keepBytes(request, gunzipSync(bytes))
  const headers = { 'content-encoding': 'gzip' }
  const app = Fastify().register(compress, { globalDecompression: false })
  const url = await host(t, await endpoint({ bodyLimit: 1000 }, app), inflate)
  t.equal((await send(url, { headers, body: gzipSync(sized(1000)) })).status, 200)
  refused(t, await send(url, { headers, body: gzipSync(sized(1001)) }), 413, -32600, /over 1000 bytes/)

  const inflatingTwice = await host(t, await endpoint({}, Fastify().register(compress)), inflate)
  refused(t, await send(inflatingTwice, { headers, body: gzipSync('{}') }), 400, -32700, /Content-Encoding/)
})

t.test('with no bytes, a POST is refused and other methods are served', async (t) => {
  for (const rawBody of [undefined, rpc('ping')]) {
    const app = await endpoint({}, loggingApp())
    const url = await host(t, app, (request) => keepBytes(request, rawBody))
    for (const request of [modern('tools/list'), { body: rpc('ping') }]) {
      refused(t, await send(url, request), 500, -32603, /request\.raw\.rawBody/)
    }
    t.equal(app.lines.filter(({ reason }) => reason === 'body-already-read').length, 2)
    for (const method of ['GET', 'DELETE']) t.equal((await send(url, { method })).status, 200)
  }
})

t.test('a stream from the app\'s preParsing hook is used, wherever the hook was added', async (t) => {
  const preParsing = async ({ raw }) => Readable.from([raw.kept])
  const addedLater = (await endpoint()).addHook('preParsing', preParsing)
  for (const app of [addedLater, await endpoint({ routeOptions: { preParsing } })]) {
    const url = await host(t, app, (request, kept) => Object.assign(request, { kept }))
    t.equal((await send(url, modern('tools/list'))).status, 200)
  }
})

t.test('a host that replays the body on the request itself needs no rawBody', async (t) => {
  const url = await host(t, await endpoint(), (request, bytes) => {
    const replay = new PassThrough().end(bytes)
    Object.assign(request, { read: replay.read.bind(replay), on: replay.on.bind(replay) })
  })
  t.equal((await send(url, modern('tools/list'))).status, 200)
})
