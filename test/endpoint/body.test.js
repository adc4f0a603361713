import { once } from 'node:events'
import http from 'node:http'
import net from 'node:net'
import { gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import fc from 'fast-check'
import Fastify from 'fastify'
import t from 'tap'
import { endpoint, inject, loggingApp, refused, report } from '../support/endpoint.js'
import { listen, send, until } from '../support/http.js'
import { claiming, modern, MODERN, rpc } from '../support/messages.js'

const nested = (levels) => `{"id":1,"a":${'['.repeat(levels - 1)}${']'.repeat(levels - 1)}}`
const sized = (bytes) => `{"a":"${'x'.repeat(bytes - 8)}"}`

t.test('each limit lets the last allowed body in, and refuses the next', async (t) => {
  const app = await endpoint()
  for (const body of [nested(128), Array(100).fill(rpc('ping')), sized(4 * 2 ** 20)]) t.equal((await inject(app, { body })).statusCode, 200)
  refused(t, await inject(app, { body: nested(129) }), 400, -32600, /more than 128 levels/)
  t.equal((await inject(app, { body: nested(1000) })).json().id, 1)
  const long = (levels) => nested(levels).padEnd(300_000)
  t.equal((await inject(app, { body: long(128) })).statusCode, 200)
  for (const body of [long(129), nested(2_000_000)]) refused(t, await inject(app, { body }), 400, -32600, /more than 128 levels/)
  refused(t, await inject(app, { body: `{"a":"${'['.repeat(40_000)}` }), 400, -32700, /not JSON/)
  refused(t, await inject(app, { body: Array(101).fill(rpc('ping')) }), 400, -32600, /101 messages. The limit is 100/)
  refused(t, await inject(app, { body: sized(4 * 2 ** 20 + 1) }), 413, -32600, /over 4194304 bytes. See the bodyLimit option/)
})

t.test('nesting is measured on the text, whatever repeated keys replace and strings hold', async (t) => {
  const app = await endpoint()
  const around = (levels, inner) => `${'['.repeat(levels)}${inner}${']'.repeat(levels)}`
  const parts = fc.record({ outer: fc.integer({ min: 0, max: 120 }), total: fc.integer({ min: 125, max: 131 }), isReplaced: fc.boolean(), noise: fc.constantFrom('0', `"${'[{'.repeat(200)}"`, `[${Array(200).fill('{}')}]`) })
  const statuses = new Set()
  await fc.assert(fc.asyncProperty(parts, async ({ outer, total, isReplaced, noise }) => {
    const inner = `{"a":${around(total - outer - 2, '')}${isReplaced ? ',"a":1' : ''}}`
    const { statusCode } = await inject(app, { body: `{"noise":${noise},"deep":${around(outer, inner)}}` })
    statuses.add(`${statusCode} ${isReplaced}`)
    return statusCode === (total > 128 ? 400 : 200)
  }), { seed: 128, numRuns: 200 })
  t.equal(statuses.size, 4)
})

t.test('the limit applies to the inflated size', async (t) => {
  const app = await endpoint({ bodyLimit: 1000 }, Fastify().register(compress))
  const headers = { 'content-encoding': 'gzip' }
  t.equal((await inject(app, { headers, body: gzipSync(sized(1000)) })).json().body.a.length, 992)
  refused(t, await inject(app, { headers, body: gzipSync(sized(1001)) }), 413, -32600, /over 1000 bytes/)
  refused(t, await inject(app, { headers, body: '{}' }), 400, -32700, /Content-Encoding/)
  refused(t, await inject(await endpoint(), { headers, body: gzipSync('{}') }), 400, -32700, /compressed/)
})

t.test('bodies as editors and shells write them', async (t) => {
  let raw
  const app = await endpoint()
  app.addHook('onSend', async (request) => { raw = request.mcpRawBody })
  const { headers, body } = modern('tools/call', { name: 'greet', arguments: { to: 'Zoë, café' } })
  const indented = JSON.stringify(body, null, '\t')
  for (const same of [`\uFEFF${indented}`, `${indented.replaceAll('\n', '\r\n')}\r\n`, ` \n${indented}`, indented.replace('ë', '\\u00eb')]) {
    t.strictSame((await inject(app, { headers, body: same })).json().body, body)
    t.strictSame(raw, Buffer.from(same), 'mcpRawBody is byte for byte')
  }
  for (const other of [Buffer.from(indented, 'latin1'), Buffer.from(`\uFEFF${indented}`, 'utf16le')]) {
    refused(t, await inject(app, { headers, body: other }), 400, -32700, /not UTF-8/)
  }
  refused(t, await inject(app, { headers, body: Buffer.from('{"id":1}', 'utf16le') }), 400, -32700, /UTF-16/)
  for (const broken of [`'${indented}'`, '{jsonrpc:2.0}']) {
    refused(t, await inject(app, { headers, body: broken }), 400, -32700, /not JSON: ".+"/)
  }
})

t.test('poisoning keys follow the app\'s settings', async (t) => {
  const proto = '{"id":1,"a":[{"__pr\\u006fto__":{"admin":true}}]}'
  const constructor = '{"id":1,"constructor":{"prototype":{}}}'
  const strict = await endpoint()
  refused(t, await inject(strict, { body: proto }), 400, -32600, /"__proto__" key.*onProtoPoisoning/)
  refused(t, await inject(strict, { body: constructor }), 400, -32600, /"constructor" key.*onConstructorPoisoning/)
  t.equal((await inject(strict, { body: proto })).json().id, 1)
  for (const key of ['__proto__', 'constructor']) {
    for (const letter of key) {
      const escaped = key.replace(letter, `\\u00${letter.charCodeAt().toString(16).toUpperCase()}`)
      refused(t, await inject(strict, { body: `{"${escaped}":{"prototype":{}}}` }), 400, -32600, key)
    }
  }
  t.equal((await inject(strict, { body: '{"constructor":"a word"}' })).statusCode, 200)
  const removing = await endpoint({}, Fastify({ onProtoPoisoning: 'remove', onConstructorPoisoning: 'remove' }))
  t.match((await inject(removing, { body: proto })).body, '"body":{"id":1,"a":[{}]}')
  t.match((await inject(removing, { body: constructor })).body, '"body":{"id":1}')
  t.match((await inject(await endpoint({}, Fastify({ onProtoPoisoning: 'ignore' })), { body: proto })).body, '"__proto__":{"admin":true}')
})

t.test('client text in a refusal is cut short', async (t) => {
  const app = await endpoint()
  const long = 'x'.repeat(10_000)
  for (const request of [
    { body: claiming(long) }, { headers: { 'mcp-protocol-version': MODERN }, body: claiming(long) }, { headers: { origin: long } },
    { headers: { 'content-type': long } }, modern('tools/call', { name: 'a' }, { headers: { 'mcp-name': long } }), { body: long }
  ]) {
    const { statusCode, body } = await inject(app, request)
    t.ok(statusCode >= 400 && body.length < 500, body)
  }
})

t.test('a refused body keeps the connection, and a cut-off upload harms nothing', async (t) => {
  const app = await endpoint({}, loggingApp())
  const url = await listen(t, app)
  const agent = new http.Agent({ keepAlive: true })
  let connections = 0
  app.server.on('connection', () => connections++)
  for (const body of ['{', '7']) await send(url, { body }, { agent })
  t.equal(connections, 1)
  const socket = net.connect(new URL(url).port, '127.0.0.1')
  socket.write('POST /mcp HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{"id"')
  await once(app.server, 'request')
  socket.destroy()
  await until(() => app.lines.some(({ reason }) => reason === 'body-unreadable'))
  t.equal((await send(url, modern('a'))).status, 200)
  t.strictSame(app.lines.filter(({ level }) => level >= 40), [])
})

t.test('error handlers of a leg or route get its own errors, and no refusal of a body', async (t) => {
  const fail = () => { throw new Error('mine') }
  const errorHandler = (error, _request, reply) => reply.code(418).send(error.message)
  const app = await endpoint({
    modern: async (leg) => { leg.setErrorHandler(errorHandler).post('/', fail) },
    handshake: async (leg) => { leg.post('/', { errorHandler }, fail) }
  })
  for (const request of [modern('a'), { body: rpc('a') }]) {
    t.match(await inject(app, request), { statusCode: 418, body: 'mine' })
    refused(t, await inject(app, { ...request, body: '{' }), 400, -32700, /not JSON/)
  }
})

t.test('a leg that swaps the parser fails closed', async (t) => {
  const app = await endpoint({
    handshake: async (leg) => {
      leg.removeAllContentTypeParsers()
      leg.addContentTypeParser('application/json', { parseAs: 'string' }, async () => ({}))
      leg.post('/', report('handshake'))
    }
  }, loggingApp())
  refused(t, await inject(app, { body: claiming(MODERN) }), 500, -32603, 'Internal error.')
  t.match(app.lines.find(({ err }) => err).err.message, /replaced the endpoint's JSON parser/)
})

t.test('the parser reports a bad body through its callback, since Fastify 5.12.0 catches no throw', async (t) => {
  const app = Fastify()
  const added = t.capture(app, 'addContentTypeParser', app.addContentTypeParser)
  await endpoint({}, app)
  const parser = added().find(({ args }) => args[0] === 'application/json').args.at(-1)
  for (const body of ['{', '', '1', '\xff', nested(129), '{"__proto__":1}']) {
    const errors = []
    parser({}, Buffer.from(body, 'latin1'), (error) => errors.push(error.statusCode))
    t.strictSame(errors, [400])
  }
})
