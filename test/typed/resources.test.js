import { Type } from '@sinclair/typebox'
import t from 'tap'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { completing, loggedErrors, newServer, promptRef, resourceRef, serve } from '../support/catalog.js'
import { refused } from '../support/endpoint.js'
import { handshake, initialize, modern, text } from '../support/messages.js'

const ok = () => 'ok'
const ERAS = [modern, handshake]
const input = Type.Object({ id: Type.String({ title: 'Id', description: 'Which one' }), tone: Type.Optional(Type.Union([Type.Literal('dry'), Type.Literal('warm')])) })

t.test('a mistake in a definition throws at once', async (t) => {
  const template = (uri) => (server) => server.resource(uri, {}, ok)
  for (const [define, message] of [
    [() => newServer({ pageSize: 0 }), /above 0/],
    [() => newServer({ fillDefaults: 1 }), /true or false/],
    [template('a://a'), /resource "a:\/\/a" exists already/],
    [template('readme'), /needs a URI with a scheme/],
    [template('a://{id'), /brace with no partner/],
    [template('a://{}'), /cannot match "{}"/],
    [template('a://{id:3}'), /cannot match "{id:3}"/],
    [template('a://{id*}'), /cannot match/],
    [template('a://{a}{+b}'), /nothing in between/],
    [template('a://{a}/{a}'), /"a" twice/],
    [template('a://{?a}/b'), /must end with its query/],
    [(server) => server.resource('a://b', ok), /takes a URI, a definition and a handler/],
    [(server) => server.resource('a://b', { list: ok }, ok), /no option "list"/],
    [(server) => server.resource('a://b', { size: -1 }, ok), /whole bytes/],
    [(server) => server.resource('a://{id}', { complete: { name: ok } }, ok), /no "name" to complete/],
    [(server) => server.prompt('a', {}, ok), /prompt "a" exists already/],
    [(server) => server.prompt('b', { input, complete: { id: [] } }, ok), /object of functions/],
    [(server) => server.prompt('b', { input: Type.Object({ n: Type.Number() }) }, ok), /"n" in the input of prompt "b" must be a string/],
    [(server) => server.prompt('b', { input: Type.Union([input, Type.Object({})]) }, ok), /must be one object/],
    [(server) => server.tool('b', { scopes: ['two words'] }, ok), /list of scopes/],
    [(server) => server.tool('b', { visible: false }, ok), /must be a function/]
  ]) t.throws(() => define(newServer().resource('a://a', {}, ok).prompt('a', {}, ok)), { code: /^FST_MCP_INVALID_/, message })
})

t.test('what a resource can return', async (t) => {
  let returned
  const uri = 'a://a'
  const ask = await serve(t, newServer().resource(uri, { mimeType: 'x/y' }, async (_, context) => returned(context)))
  for (const era of ERAS) {
    const read = (handler) => { returned = handler; return ask(era('resources/read', { uri })) }
    const contents = async (handler) => (await read(handler)).last.result.contents
    t.strictSame(await contents(() => ''), [{ uri, mimeType: 'x/y', text: '' }])
    t.strictSame(await contents(() => new Uint8Array([0, 1, 2, 3]).subarray(1, 3)), [{ uri, mimeType: 'x/y', blob: 'AQI=' }])
    t.strictSame(await contents(({ uri }) => ({ contents: [{ uri, text: 'own' }] })), [{ uri, text: 'own' }])
    const code = era === modern ? -32602 : -32002
    t.strictSame((await read(() => {})).last.error, { code, message: 'Resource not found', data: { uri } })
    refused(t, await ask(era('resources/read', { uri: 'a://b' })), 200, code, 'Resource not found')
    refused(t, await read(() => { throw new JsonRpcError(4001, 'No') }), 200, 4001, 'No')
    for (const wrong of [() => null, () => ({ text: 'a' }), () => { throw new Error('secret') }]) refused(t, await read(wrong), 200, -32603, 'Internal error.')
  }
  t.match(loggedErrors(ask.app), ['must return an object', 'must have a list of "contents"'])
  for (const [uri, problem] of [[1, 'must be string'], ['a://%ff', 'not UTF-8'], [`a://${'a'.repeat(1e6)}`, 'more than 16384 characters']]) {
    refused(t, await ask(handshake('resources/read', { uri })), 200, -32602, problem)
  }
})

t.test('templates give decoded variables, and the most specific one serves', async (t) => {
  const server = newServer()
  const cases = [
    ['a://{id}', { 'a://x%20%2F+%C3%A9': { id: 'x /+é' }, 'a://': null, 'a://x/y': null, 'a://x?y': null, 'a://%': null }],
    ['a://{name}.{ext}', { 'a://a.tar.gz': { name: 'a.tar', ext: 'gz' } }],
    ['a://{other}', {}],
    ['a://fixed.txt', { 'a://fixed.txt': {} }],
    ['b://{+path}', { 'b://x/y?z#w': { path: 'x/y?z#w' } }],
    ['c://{+path}{?q,tag*}{&page}', {
      'c://x/y': { path: 'x/y' },
      'c://x?page=2&tag=a&q=%26=&tag=': { path: 'x', page: '2', tag: ['a', ''], q: '&=' },
      'c://x?q=1&q=2': null,
      'c://x?path=y': null
    }],
    ['d://x{/all*}', { 'd://x/a%2Fb/c': { all: ['a/b', 'c'] } }],
    ['e://{a,b}{/c,d}{.e}{;f,g}{#h}', { 'e://1,2/3/4.5;f=6;g=7#8/9': { a: '1', b: '2', c: '3', d: '4', e: '5', f: '6', g: '7', h: '8/9' } }],
    ['f://x?v=1{&q}', { 'f://x?v=1&q=2': { q: '2' }, 'f://x?v=1': {} }]
  ]
  for (const [template] of cases) server.resource(template, {}, (variables) => JSON.stringify([template, variables]))
  const ask = await serve(t, server)
  const read = async (uri) => JSON.parse((await ask.result(handshake('resources/read', { uri })))?.contents[0].text ?? null)
  for (const [template, uris] of cases) {
    for (const [uri, variables] of Object.entries(uris)) t.strictSame(await read(uri), variables && [template, variables], uri)
  }
  t.strictSame([server.removeResource('a://{id}'), server.removeResource('a://{id}')], [true, false])
  t.strictSame(await read('a://x'), ['a://{other}', { other: 'x' }])
  // A matcher that backtracks would not finish this.
  server.resource('g://{a}-{b}-{c}-{d}-{e}/end', {}, ok)
  t.strictSame(await read(`g://${'a-'.repeat(8000)}/other`), null)
})

t.test('entries are listed with their definitions, and a template adds its own', async (t) => {
  let found = [{ uri: 'a://1' }, { uri: 'a://2', name: 'two', mimeType: 'c/d' }, { uri: 'a://fixed' }, { uri: 'a://1' }]
  const access = { scopes: [], config: { secret: 1 }, visible: () => true }
  const ask = await serve(t, newServer()
    .tool('a', access, ok).prompt('a', { title: 'A', input, complete: { id: ok }, ...access }, ok)
    .resource('a://fixed', { name: 'fixed', size: 2, ...access }, ok)
    .resource('a://{id}', { mimeType: 'a/b', list: async () => found, ...access }, ok))
  t.strictSame((await ask.result({ body: initialize() })).capabilities, { tools: {}, prompts: {}, resources: {}, completions: {} })
  t.strictSame(await ask.result(handshake('tools/list')), { tools: [{ name: 'a', inputSchema: { type: 'object', properties: {} } }] })
  t.strictSame(await ask.result(handshake('prompts/list')), {
    prompts: [{ name: 'a', title: 'A', arguments: [{ name: 'id', title: 'Id', description: 'Which one', required: true }, { name: 'tone', required: false }] }]
  })
  t.strictSame(await ask.result(handshake('resources/templates/list')), { resourceTemplates: [{ uriTemplate: 'a://{id}', name: 'a://{id}', mimeType: 'a/b' }] })
  t.strictSame(await ask.result(handshake('resources/list')), {
    resources: [{ uri: 'a://fixed', name: 'fixed', size: 2 }, { uri: 'a://1', name: 'a://1', mimeType: 'a/b' }, found[1]]
  })
  for (found of [undefined, ['a://1']]) refused(t, await ask(modern('resources/list')), 200, -32603, 'Internal error.')
  t.match(loggedErrors(ask.app), [/objects that have a uri/, /objects that have a uri/])
})

t.test('prompts check their arguments, and a string is a result', async (t) => {
  const messages = [{ role: 'assistant', content: { type: 'text', text: 'own' } }]
  const ask = await serve(t, newServer().tool('a', {}, ok).tool('typed', { output: input }, ok)
    .prompt('a', { input }, ({ id }) => `About ${id}`).prompt('own', {}, async () => ({ messages })).prompt('bad', {}, () => {}))
  for (const era of ERAS) {
    const get = (name, args) => ask(era('prompts/get', { name, arguments: args }))
    t.strictSame((await get('a', { id: '7' })).last.result.messages, [{ role: 'user', content: { type: 'text', text: 'About 7' } }])
    t.strictSame((await get('own')).last.result.messages, messages)
    refused(t, await get('a'), 200, -32602, "required property 'id'")
    refused(t, await get('own', { n: 1 }), 200, -32602, 'params/arguments/n must be string')
    refused(t, await get('own', []), 200, -32602, 'params/arguments must be object')
    refused(t, await get('b'), 200, -32602, 'Unknown prompt: "b"')
    refused(t, await get('bad'), 200, -32603, 'Internal error.')
    t.strictSame((await ask.result(era('tools/call', { name: 'a' }))).content, text('ok').content)
    t.strictSame((await ask.result(era('tools/call', { name: 'typed' }))).isError, true)
  }
})

t.test('input_required passes through', async (t) => {
  const asks = (_, { requestState }) => requestState ?? { resultType: 'input_required', requestState: 'again' }
  const ask = await serve(t, newServer().prompt('a', {}, asks).resource('a://a', { visible: () => true }, asks))
  for (const [method, params] of [['prompts/get', { name: 'a' }], ['resources/read', { uri: 'a://a' }]]) {
    const { _meta, ...result } = await ask.result(modern(method, params))
    t.strictSame(result, { resultType: 'input_required', requestState: 'again' })
    t.match((await ask(modern(method, { ...params, requestState: 'again' }))).text, '"text":"again"')
  }
})

t.test('completion', async (t) => {
  const numbers = (count) => Array.from({ length: count }, (_, index) => String(index))
  const ask = await serve(t, newServer()
    .prompt('a', { input, complete: { id: async (prefix) => numbers(Number(prefix)) } }, ok)
    .resource('a://{owner}/{id}', { complete: { id: (prefix, context) => [`${context.arguments.owner}/${prefix}`], owner: (prefix) => JSON.parse(prefix) } }, ok))
  const template = resourceRef('a://{owner}/{id}')
  for (const era of ERAS) {
    const complete = (params) => ask(era('completion/complete', params))
    const completion = async (params) => (await complete(params)).last.result.completion
    for (const total of [100, 101]) {
      t.strictSame(await completion(completing(promptRef('a'), 'id', String(total))), { values: numbers(100), total, hasMore: total > 100 })
    }
    for (const name of ['tone', 'constructor']) t.strictSame(await completion(completing(promptRef('a'), name)), { values: [], total: 0, hasMore: false })
    t.strictSame((await completion({ ...completing(template, 'id', 'x'), context: { arguments: { owner: 'me' } } })).values, ['me/x'])
    for (const wrong of ['1', '[1]']) refused(t, await complete(completing(template, 'owner', wrong)), 200, -32603, 'Internal error.')
    for (const [params, problem] of [
      [{}, 'ref/type must be one of'],
      [completing(promptRef(1)), 'ref/name must be string'],
      [completing(promptRef('b')), 'Unknown prompt: "b"'],
      [completing(resourceRef('a://me/1')), 'Unknown resource template'],
      [completing(template, 'id', 1), 'argument/value must be string'],
      [{ ...completing(template), context: { arguments: { owner: 1 } } }, 'context/arguments/owner must be string']
    ]) refused(t, await complete(params), 200, -32602, problem)
  }
})

t.test('method() gets what the catalog does not know, and replaces a list', async (t) => {
  const server = newServer().resource('a://{id}', { complete: { id: () => [] } }, ok).prompt('a', {}, ok)
  const own = { own: true, contents: [], messages: [], completion: { values: [] }, prompts: [] }
  for (const method of ['resources/read', 'prompts/get', 'completion/complete', 'prompts/list']) server.method(method, {}, () => own)
  const ask = await serve(t, server)
  for (const [method, known, unknown] of [
    ['resources/read', { uri: 'a://1' }, { uri: 'b://1' }],
    ['prompts/get', { name: 'a' }, { name: 'b' }],
    ['completion/complete', completing(resourceRef('a://{id}')), completing(promptRef('b'))]
  ]) {
    t.strictSame([(await ask.result(handshake(method, known))).own, (await ask.result(handshake(method, unknown))).own], [undefined, true])
  }
  t.strictSame(await ask.result(handshake('prompts/list')), own)
})
