import t from 'tap'
import { loggedErrors, newServer, serve } from '../support/catalog.js'
import { refused } from '../support/endpoint.js'
import { handshake, initialize, modern, text } from '../support/messages.js'

const uri = 'a://1'

t.test('a time to live is sent as whole milliseconds, 0 or more', async (t) => {
  let ttlMs
  const ask = await serve(t, newServer({ ttlMs: 7 })
    .resource(uri, {}, () => ({ contents: [], ttlMs, cacheScope: 'everyone' }))
    .method('prompts/list', {}, () => ({ prompts: [], ttlMs })))
  for (const [given, sent] of [[-5, 0], [1.9, 1], [NaN, 0], ['60', 0], [Infinity, Number.MAX_SAFE_INTEGER], [0, 0], [undefined, 7]]) {
    ttlMs = given
    for (const request of [modern('resources/read', { uri }), modern('prompts/list')]) {
      t.hasStrict(await ask.result(request), { ttlMs: sent, cacheScope: 'private' }, String(given))
    }
    t.strictSame(await ask.result(handshake('resources/read', { uri })), { contents: [] })
  }
  for (const wrong of [-1, 1.5]) t.throws(() => newServer({ ttlMs: wrong }), /"ttlMs" of typedServer must be whole milliseconds/)
})

t.test('a server sends log messages only in an era in which it declares logging', async (t) => {
  const ask = await serve(t, newServer().tool('a', {}, async (_args, { sendLog }) => {
    await sendLog('error', 'Seen')
    return 'done'
  }))
  const params = { name: 'a', _meta: { 'io.modelcontextprotocol/logLevel': 'debug' } }
  t.strictSame((await ask.result(modern('server/discover'))).capabilities.logging, {})
  t.match((await ask(modern('tools/call', params))).messages, [{ method: 'notifications/message', params: { data: 'Seen' } }, { result: text('done') }])
  t.equal((await ask.result({ body: initialize() })).capabilities.logging, undefined)
  t.strictSame((await ask(handshake('tools/call', params))).messages.map(({ result }) => result), [text('done')])
})

t.test('a malformed content block is an error, and the log names the cause', async (t) => {
  let block
  const ask = await serve(t, newServer()
    .tool('a', {}, () => ({ content: [text('fine').content[0], block] }))
    .prompt('a', {}, () => ({ messages: [{ role: 'user', content: block }] })))
  for (const [given, cause] of [
    [null, /has the type undefined, and not one of text, image/],
    [{ type: 'other', text: 'a' }, /has the type other/],
    [{ type: 'text', text: 5 }, /string as its "text"/],
    [Object.create({ type: 'text', text: 'a' }), /string as its "text"/],
    [{ type: 'image', data: Buffer.from('a'), mimeType: 'image/png' }, /string as its "data"/],
    [{ type: 'audio', data: 'AAAA' }, /string as its "mimeType"/],
    [{ type: 'resource_link', uri }, /string as its "name"/],
    [{ type: 'resource', resource: { uri } }, /A resource must have a string as its "text"/]
  ]) {
    block = given
    for (const era of [modern, handshake]) {
      t.has(await ask.result(era('tools/call', { name: 'a' })), { isError: true, ...text('Internal error.') })
      refused(t, await ask(era('prompts/get', { name: 'a' })), 200, -32603, 'Internal error.')
      t.match(loggedErrors({ lines: ask.app.lines.splice(0) }), [cause, cause])
    }
  }
  block = { type: 'resource_link', name: 'a', uri: new URL('https://example.com/') }
  t.equal((await ask.result(modern('tools/call', { name: 'a' }))).content[1].uri, 'https://example.com/')
})

t.test('a standard method must give the field that its result is about', async (t) => {
  const fields = {
    'resources/read': 'contents',
    'resources/list': 'resources',
    'resources/templates/list': 'resourceTemplates',
    'prompts/get': 'messages',
    'prompts/list': 'prompts',
    'completion/complete': 'values'
  }
  const server = newServer().resource('b://1', {}, () => ({ contents: [{ uri: 'b://1', blob: Buffer.from('a') }] }))
  for (const method in fields) server.method(method, {}, () => {})
  const ask = await serve(t, server)
  for (const era of [modern, handshake]) {
    for (const [method, field, params = method === 'prompts/get' ? { name: 'a' } : { uri }] of [...Object.entries(fields), ['resources/read', 'blob', { uri: 'b://1' }]]) {
      refused(t, await ask(era(method, params)), 200, -32603, 'Internal error.')
      t.match(loggedErrors(ask.app).at(-1), `"${field}"`)
    }
  }
})
