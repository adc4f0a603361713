import { Type } from '@sinclair/typebox'
import t from 'tap'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { CLIENTS, connect } from '../support/clients.js'
import { refused } from '../support/endpoint.js'
import { checkEveryLeg } from '../support/eras.js'
import { send } from '../support/http.js'
import { handshake, modern, text, VERSION } from '../support/messages.js'
import { QUESTION, serveLegs } from '../support/servers.js'

const info = { name: 'test', version: '1' }
const ERAS = [modern, handshake]
const EPOCH = '1970-01-01T00:00:00.000Z'

async function serve (t, server) {
  const { app, url } = await serveLegs(t, server)
  const ask = (request) => send(url, request)
  return { app, url, ask, result: async (request) => (await ask(request)).last.result }
}

t.test('what is checked is what is sent', async (t) => {
  let returned
  const output = Type.Object({ n: Type.Optional(Type.Number()), at: Type.Optional(Type.String({ format: 'date-time' })) })
  const { ask, result } = await serve(t, typedServer(info).tool('a', { input: output, output }, () => returned))
  for (const era of ERAS) {
    const call = era('tools/call', { name: 'a', arguments: { n: 12345 } })
    for (const structuredContent of [{ n: NaN }, { n: -Infinity }, { n: 1, toJSON: () => ({ n: '1' }) }, new Date(0)]) {
      returned = { structuredContent }
      t.has(await result(call), { isError: true, ...text('Internal error.') })
    }
    const structuredContent = { at: new Date(0), n: { toJSON: () => 1 } }
    for (returned of [{ structuredContent }, { toJSON: () => ({ structuredContent }) }]) {
      t.strictSame((await result(call)).structuredContent, { at: EPOCH, n: 1 })
    }
    t.match((await ask({ ...call, body: JSON.stringify(call.body).replace('12345', '1e999') })).text, 'arguments/n must be number')
  }
})

t.test('a result that is nearly one block of text is written as JSON.stringify writes it', async (t) => {
  let returned
  const { result } = await serve(t, typedServer(info).tool('a', {}, () => returned))
  const block = { type: 'text', text: 'a "b"\n\u2028\ud800' }
  const withToJson = (value, json) => Object.defineProperty(value, 'toJSON', { value: () => json })
  const contents = [
    [block], [], [block, block], [{ ...block, annotations: { priority: 1 } }], [{ text: 'b', type: 'text' }],
    [withToJson({ ...block }, { type: 'text', text: 'other' })], withToJson([block], [])
  ]
  for (returned of [...contents.map((content) => ({ content })), { content: [block], isError: true }]) {
    for (const era of ERAS) {
      const { resultType, _meta, ...own } = await result(era('tools/call', { name: 'a' }))
      t.equal(JSON.stringify(own), JSON.stringify(returned))
      t.equal(resultType, era === modern ? 'complete' : undefined)
    }
  }
})

t.test('a method must return what is an object in JSON', async (t) => {
  class Page { toJSON () { return { prompts: [] } } }
  const { ask, result } = await serve(t, typedServer(info)
    .method('date', {}, () => new Date(0)).method('resources/list', {}, () => new Date(0)).method('prompts/list', {}, () => new Page()))
  for (const era of ERAS) {
    for (const method of ['date', 'resources/list']) refused(t, await ask(era(method)), 200, -32603, 'Internal error.')
    t.strictSame((await result(era('prompts/list'))).prompts, [])
  }
})

t.test('structured content that is not an object is wrapped in the handshake era', async (t) => {
  const cases = {
    array: [Type.Array(Type.Number()), [1]],
    recursive: [Type.Recursive((Self) => Type.Array(Self)), [[], [[]]]],
    union: [Type.Union([Type.Object({}), Type.Null()]), {}],
    nothing: [Type.Null(), null],
    zero: [Type.Number(), 0],
    unchecked: [undefined, ['a']],
    date: [undefined, new Date(0), EPOCH]
  }
  const server = typedServer(info)
  for (const [name, [output, structuredContent]] of Object.entries(cases)) server.tool(name, { output }, () => ({ structuredContent }))
  const { url } = await serve(t, server)
  for (const setup of CLIENTS) {
    const client = await connect(t, setup, url)
    const array = { type: 'array', items: { type: 'number' } }
    const isModern = setup.era === 'modern'
    t.strictSame((await client.listTools()).tools[0].outputSchema, isModern ? array : { type: 'object', properties: { result: array }, required: ['result'] })
    for (const [name, [, value, sent = value]] of Object.entries(cases)) {
      const { content, structuredContent } = await client.callTool({ name })
      t.strictSame({ content, structuredContent }, { ...text(JSON.stringify(sent)), structuredContent: isModern ? sent : { result: sent } }, `${setup.name}: ${name}`)
    }
  }
})

t.test('content has the nearest form that the revision knows', async (t) => {
  const plain = { type: 'text', text: 'a' }
  const audio = { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }
  const link = { type: 'resource_link', uri: 'file:///a', name: 'a' }
  const content = [plain, audio, link, { ...link, title: 'A', description: 'The first', annotations: { priority: 1 } }]
  const links = [{ type: 'text', text: 'a: file:///a' }, { type: 'text', text: 'A: file:///a\nThe first', annotations: { priority: 1 } }]
  const messagesOf = (blocks) => blocks.map((content) => ({ role: 'user', content }))
  const server = typedServer(info).tool('a', {}, () => ({ content })).method('prompts/get', {}, () => ({ messages: messagesOf(content) }))
  for (const [revision, expected] of [
    ['2024-11-05', [plain, { type: 'resource', resource: { uri: 'audio:1', mimeType: 'audio/wav', blob: 'AAAA' } }, ...links]],
    ['2025-03-26', [plain, audio, ...links]],
    ['2025-06-18', content]
  ]) {
    const { url } = await serveLegs(t, server, { versions: { handshake: [revision] } })
    t.strictSame((await send(url, handshake('tools/call', { name: 'a' }, { headers: { [VERSION]: revision } }))).last.result, { content: expected })
    for (const setup of CLIENTS.filter(({ era }) => era === 'handshake')) {
      const client = await connect(t, setup, url)
      t.strictSame((await client.callTool({ name: 'a' })).content, expected)
      t.strictSame((await client.getPrompt({ name: 'a' })).messages, messagesOf(expected))
    }
  }
})

t.test('declared lists are empty, keep their cache defaults and know no cursor', async (t) => {
  const { ask, result } = await serve(t, typedServer(info, { capabilities: { tools: {} }, ttlMs: 5 })
    .method('resources/list', {}, () => ({ resources: [], ttlMs: undefined, cacheScope: undefined })))
  t.has(await result(modern('resources/list')), { ttlMs: 5, cacheScope: 'private' })
  for (const era of ERAS) {
    for (const cursor of [undefined, null]) t.strictSame((await result(era('tools/list', { cursor }))).tools, [])
    refused(t, await ask(era('tools/call', { name: 'a' })), 200, -32602, 'Unknown tool')
    for (const method of ['tools/list', 'resources/templates/list']) refused(t, await ask(era(method, { cursor: 'a' })), 200, -32602, 'params/cursor')
  }
})

t.test('the modern era asks for a URL with input_required, and never with -32042', async (t) => {
  const inputRequests = { form: QUESTION, url: { method: 'elicitation/create', params: { mode: 'url', message: 'Sign in', url: 'https://example.com/' } } }
  const { app, ask } = await serve(t, typedServer(info)
    .tool('throws', {}, () => { throw new JsonRpcError(-32042, 'Sign in') })
    .tool('asks', {}, () => ({ resultType: 'input_required', inputRequests })))
  refused(t, await ask(handshake('tools/call', { name: 'throws' })), 200, -32042, 'Sign in')
  refused(t, await ask(modern('tools/call', { name: 'throws' })), 200, -32603, 'Internal error.')
  t.match(app.lines.find(({ err }) => err).err.message, 'Return input_required')
  t.strictSame((await ask(modern('tools/call', { name: 'asks' }))).last.error.data.requiredCapabilities, { elicitation: { url: {} } })
})

checkEveryLeg(t, {
  'a null progress token asks for no progress': async (t, start) => {
    const { url, request } = await start()
    const { messages } = await send(url, request('tools/call', { name: 'flood', arguments: { count: 1 }, _meta: { progressToken: null } }))
    t.strictSame(messages.map(({ result }) => result?.content), [text('flooded').content])
  }
})
