import { Type } from '@sinclair/typebox'
import t from 'tap'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { AUTO, callText, CLIENTS, connect } from '../support/clients.js'
import { refused } from '../support/endpoint.js'
import { send } from '../support/http.js'
import { handshake, initialize, modern, MODERN, rpc, text, VERSION } from '../support/messages.js'
import { KINDS, newProbe, QUESTION, serveLegs } from '../support/servers.js'

const info = { name: 'test', version: '1' }
const ok = () => text('ok')
const call = (name, args, options) => modern('tools/call', { name, arguments: args }, options)
const mirrored = (name, type = 'string') => ({ type, 'x-mcp-header': name })
const object = (properties) => ({ type: 'object', properties })

async function serve (t, server, options) {
  const { app, url } = await serveLegs(t, server, options)
  return Object.assign((request) => send(url, request), { app, url })
}

t.test('a mistake in a definition stops the boot', async (t) => {
  const tool = (input) => (server) => server.tool('b', { input }, ok)
  for (const [define, message] of [
    [() => typedServer({ name: 'a' }), /takes { name, version }/],
    [() => typedServer(info, { ttlMs: -1 }), /0 or more/],
    [() => typedServer(info, { cacheScope: 'shared' }), /"public" or "private"/],
    [(server) => server.tool('a', {}, ok), /tool "a" exists already/],
    [(server) => server.tool('b', ok), /takes a name, a definition and a handler/],
    [(server) => server.tool('b', { inputSchema: {} }, ok), /no option "inputSchema"/],
    [(server) => server.tool('b', { input: Type.String() }, ok), /input of tool "b".*must be "object"/],
    [(server) => server.method('m', { era: 'modern' }, ok), /method "m" exists already/],
    [(server) => server.method('ping', {}, ok), /exists already/],
    [(server) => server.method('n', { era: 'legacy' }, ok), /"modern" or "handshake"/],
    [(server) => server.method('notifications/x', {}, ok), /is a notification/],
    [tool(Type.Object({ when: Type.Date() })), /input of tool "b" is not a usable/],
    [tool(object({ a: mirrored('two words') })), /valid header name/],
    [tool(object({ a: mirrored('A', 'number') })), /string, integer or boolean/],
    [tool(object({ a: mirrored('A'), b: mirrored('a') })), /names "a" twice/],
    [tool(object({ a: { type: 'array', items: mirrored('A') } })), /through "properties" alone/]
  ]) t.throws(() => define(typedServer(info).tool('a', {}, ok).method('m', {}, ok)), { code: /^FST_MCP_INVALID_/, message })
})

t.test('capabilities follow from what is registered, by era', async (t) => {
  const extensions = { 'example/thing': {} }
  const server = typedServer(info, { instructions: 'Be brief', capabilities: { extensions } })
    .method('resources/read', {}, ok).method('thing/do', {}, () => {})
    .method('logging/setLevel', { era: 'handshake' }, () => {}).method('completion/complete', { era: 'modern' }, ok)
  const ask = await serve(t, server, { versions: { modern: [MODERN, '2027-03-01'] } })
  t.has((await ask(modern('server/discover'))).last.result, { supportedVersions: [MODERN, '2027-03-01'], instructions: 'Be brief', ttlMs: 0 })
  t.strictSame((await ask(modern('server/discover'))).last.result.capabilities, { logging: {}, resources: {}, completions: {}, extensions })
  t.strictSame((await ask({ body: initialize() })).last.result, {
    protocolVersion: '2025-11-25', serverInfo: info, instructions: 'Be brief', capabilities: { resources: {}, logging: {}, extensions }
  })
  t.strictSame((await ask(handshake('resources/list'))).last.result, { resources: [] })
  t.strictSame((await ask(handshake('logging/setLevel'))).last.result, {})
  t.strictSame(Object.keys((await ask(modern('thing/do'))).last.result), ['resultType', '_meta'])
  for (const method of ['logging/setLevel', 'prompts/list', 'tools/list', 'initialize']) t.equal((await ask(modern(method))).status, 404, method)
  for (const method of ['completion/complete', 'server/discover', 'tools/call']) t.equal((await ask(handshake(method))).last.error.code, -32601, method)
})

t.test('a method gets its validated params, and each era its own fields', async (t) => {
  const params = Type.Object({ uri: Type.String() }, { additionalProperties: false })
  const ask = await serve(t, typedServer(info, { ttlMs: 5, cacheScope: 'public' })
    .method('resources/read', { params }, (given, { era, clientCapabilities }) => {
      if (given.uri === 'gone') throw new JsonRpcError(-32002, 'Resource not found')
      return { contents: [], given, era, clientCapabilities, ttlMs: 9, _meta: { own: 1 } }
    })
    .method('typed/result', {}, () => ({ resultType: 'complete' }))
    .method('bad/result', {}, () => 'text')
    .method('bad/error', {}, () => { throw new JsonRpcError(1, 'secret', 1n) }))
  t.strictSame((await ask(modern('resources/read', { uri: 'a' }, { capabilities: { roots: {} } }))).last.result, {
    contents: [],
    given: { uri: 'a' },
    era: 'modern',
    clientCapabilities: { roots: {} },
    resultType: 'complete',
    ttlMs: 9,
    cacheScope: 'public',
    _meta: { own: 1, 'io.modelcontextprotocol/serverInfo': info }
  })
  t.strictSame((await ask(handshake('resources/read', { uri: 'a' }))).last.result, { contents: [], given: { uri: 'a' }, era: 'handshake', _meta: { own: 1 } })
  t.strictSame((await ask(handshake('typed/result'))).last.result, {})
  refused(t, await ask(handshake('resources/read', { uri: 1 })), 200, -32602, 'params/uri must be string')
  refused(t, await ask(handshake('resources/read', { uri: 'gone' })), 200, -32002, 'Resource not found')
  refused(t, await ask(modern('resources/read', { uri: 'gone' })), 200, -32602, 'Resource not found')
  for (const method of ['bad/result', 'bad/error']) refused(t, await ask(modern(method)), 200, -32603, 'Internal error.')
})

t.test('a tool is listed with its definition, and its structured content is checked', async (t) => {
  const input = Type.Object({ pair: Type.Tuple([Type.Number(), Type.String({ format: 'date' })]), valueOf: Type.Optional(Type.String()) }, { $id: 'shared' })
  const output = Type.Object({ n: Type.Number() }, { $id: 'shared' })
  const described = { title: 'First', description: 'Takes the first', annotations: { readOnlyHint: true } }
  const ask = await serve(t, typedServer(info)
    .tool('first', { ...described, input, output }, ({ pair }) => ({ structuredContent: { n: pair[0] } }))
    .tool('returns', { output }, async ({ result }) => result)
    .tool('loose', {}, () => ({}))
    .tool('refuses', {}, async () => { throw new JsonRpcError(4001, 'No') }))
  for (const setup of CLIENTS) {
    const client = await connect(t, setup, ask.url)
    t.match((await client.listTools()).tools[0], { ...described, outputSchema: { required: ['n'] } })
    t.has(await client.callTool({ name: 'first', arguments: { pair: [1, '2026-07-28'] } }), { structuredContent: { n: 1 }, ...text('{"n":1}') })
  }
  t.match((await ask(call('first', { pair: [1, 'soon'] }))).text, 'arguments/pair/1 must match format')
  t.match((await ask(call('first', { pair: [1, '2026-07-28', 3] }))).text, 'arguments/pair must NOT have more than 2 items')
  t.has((await ask(call('returns', { result: { ...text('Sold out'), isError: true } }))).last.result, text('Sold out'))
  for (const request of [call('returns', { result: { structuredContent: { n: 'secret' } } }), call('returns', { result: ok() }), call('returns'), call('loose')]) {
    t.has((await ask(request)).last.result, { isError: true, ...text('Internal error.') })
  }
  t.match(ask.app.lines.find(({ err }) => err).err.message, 'structuredContent/n must be number')
  refused(t, await ask(call('refuses')), 200, 4001, 'No')
})

t.test('older revisions report bad arguments as an error, and only one has batches', async (t) => {
  const ask = await serve(t, KINDS.typed(newProbe()))
  for (const revision of ['2025-06-18', undefined]) {
    refused(t, await ask(handshake('tools/call', { name: 'add' }, { headers: { [VERSION]: revision } })), 200, -32602, /required property 'a'/)
  }
  refused(t, await ask(handshake('tools/call', {})), 200, -32602, 'params/name must be string')
  refused(t, await ask({ ...handshake(), body: [rpc('ping')] }), 400, -32600, /Only revision 2025-03-26 has batches/)
})

t.test('Mcp-Param headers of every type, at any depth', async (t) => {
  const input = object({ n: mirrored('N', 'integer'), constructor: mirrored('C'), deep: object({ on: mirrored('On', 'boolean') }) })
  const ask = await serve(t, typedServer(info).tool('a', { input }, ok))
  const sent = (args, n, on) => ask(call('a', args, { headers: { 'mcp-param-n': n, 'mcp-param-on': on } }))
  for (const good of [[{ n: 42 }, '42.0'], [{ n: -7, deep: { on: false } }, '-7', 'false'], [{ deep: {} }]]) t.has((await sent(...good)).last.result, ok())
  for (const bad of [[{ n: 42 }, '43'], [{ n: 16 }, '0x10'], [{ n: 0 }, ''], [{ deep: { on: true } }, undefined, 'True'], [{}, '1'], [{ n: null }, '1']]) {
    const answer = await sent(...bad)
    refused(t, answer, 400, -32020, /Mcp-Param-(N|On) header/)
    t.equal(answer.last.id, 7)
  }
})

t.test('input_required', async (t) => {
  const sampling = (more) => ({ method: 'sampling/createMessage', params: { messages: [], maxTokens: 1, ...more } })
  const asks = ({ inputRequests }, { requestState }) => ({ resultType: 'input_required', inputRequests, requestState })
  const ask = await serve(t, KINDS.typed(newProbe()).tool('asks', {}, asks).method('other', {}, asks))
  const prepare = (client) => client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'typed' } }))
  t.equal(await callText(await connect(t, AUTO, ask.url, { capabilities: { elicitation: {} }, prepare }), 'ask'), 'typed')
  refused(t, await ask(handshake('tools/call', { name: 'ask' })), 200, -32600, /only in protocol revision 2026-07-28.*"sessions" option/)
  const url = { method: 'elicitation/create', params: { mode: 'url', message: 'Sign in', url: 'https://example.com/' } }
  for (const [request, capabilities, required] of [
    [QUESTION, {}, { elicitation: {} }],
    [QUESTION, { elicitation: { url: {} } }, { elicitation: { form: {} } }],
    [url, { elicitation: {} }, { elicitation: { url: {} } }],
    [url, { elicitation: { url: {} } }, undefined],
    [sampling({ tools: [] }), { sampling: {} }, { sampling: { tools: {} } }],
    [sampling({ toolChoice: { mode: 'none' } }), { sampling: {} }, { sampling: { tools: {} } }],
    [sampling(), { sampling: {} }, undefined]
  ]) {
    const { status, last } = await ask(call('asks', { inputRequests: { request } }, { capabilities }))
    t.strictSame([status, last.error?.code, last.error?.data.requiredCapabilities], required ? [400, -32021, required] : [200, undefined, undefined])
  }
  t.has((await ask(modern('tools/call', { name: 'asks', requestState: 's' }))).last.result, { resultType: 'input_required', requestState: 's' })
  for (const wrong of [call('asks'), modern('other', { requestState: 's' })]) refused(t, await ask(wrong), 200, -32603, 'Internal error.')
  for (const field of ['inputResponses', 'requestState']) refused(t, await ask(modern('tools/call', { name: 'ask', [field]: 1 })), 200, -32602, field)
})

t.test('progress makes a stream only when it is used and asked for', async (t) => {
  let kept
  const ask = await serve(t, typedServer(info).tool('a', {}, ({ report }, context) => {
    kept = context
    if (report) context.progress(1, 2, 'Half')
    return ok()
  }))
  const run = (report, progressToken) => ask(modern('tools/call', { name: 'a', arguments: { report }, _meta: { progressToken } }))
  t.match((await run(true, 0)).messages, [{ params: { progressToken: 0, progress: 1, total: 2, message: 'Half' } }, { id: 7 }])
  for (const args of [[true], [false, 0]]) t.match((await run(...args)).headers['content-type'], /^application\/json/)
  await kept.progress(3)
  t.equal(new Set([kept.signal, kept.signal]).size, 1)
  t.notOk(kept.signal.aborted, 'a context that outlives its call is harmless')
  t.strictSame(ask.app.lines.filter(({ level }) => level >= 40), [])
})
