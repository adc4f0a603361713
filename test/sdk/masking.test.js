// What happens when the SDK changes under the masking of errors.
import { McpServer, ProtocolError, requireScopes } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send } from '../support/http.js'
import { handshake, initialize, modern, text } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const FAILING = [['tools/call', { name: 'fail' }], ['resources/read', { uri: 'test://broken' }]]

async function inBothEras (t, extend, options) {
  const { app, url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), extend), options))
  const headers = await shakeHands(url)
  const ask = (method, params) => Promise.all([modern(method, params), handshake(method, params, { headers })].map((request) => send(url, request)))
  return { app, ask }
}

t.test('a server whose tools are run in an unknown way does not run them, and the log names the way out', async (t) => {
  const { app, ask } = await inBothEras(t, (mcp) => { mcp.executeToolHandler = undefined })
  for (const { last } of await ask(...FAILING[0])) t.strictSame(last.error, { code: -32603, message: 'Internal error.' })
  t.match(app.lines.find(({ err }) => err).err.message, /exposeErrors/)
})

/** Keeps the method, and ignores whatever is put in its place. */
const bypass = (target, name) => {
  const method = target[name]
  Object.defineProperty(target, name, { get: () => method, set () {} })
}

const CHANGES = {
  'a tool is run some other way': (mcp) => bypass(mcp, 'executeToolHandler'),
  'a handler is found some other way': ({ server }) => bypass(server, '_resolveRequestHandler')
}

for (const [name, change] of Object.entries(CHANGES)) {
  t.test(`no thrown text gets out when ${name}`, async (t) => {
    const { ask } = await inBothEras(t, change)
    for (const request of FAILING) {
      for (const answer of await ask(...request)) t.strictSame([answer.text.includes('secret'), answer.text.includes('Internal error.')], [false, true])
    }
    for (const { last } of await ask('tools/call', { name: 'add', arguments: { a: 1, b: 2 } })) t.match(last.result, text('3'))
  })
}

t.test('errors of the user\'s own middleware are masked too, unless they are protocol errors', async (t) => {
  const { ask } = await inBothEras(t, ({ server }) => server.use('resources/read', ({ params }) => {
    throw params.uri === 'test://mine' ? new ProtocolError(4001, 'Not yours') : new Error('secret')
  }))
  for (const { last } of await ask('resources/read', { uri: 'test://mine' })) t.strictSame(last.error, { code: 4001, message: 'Not yours' })
  for (const { last } of await ask('resources/read', { uri: 'test://other' })) t.strictSame(last.error, { code: -32603, message: 'Internal error.' })
})

t.test('a factory that throws a frozen error is logged and answered', async (t) => {
  const { app, url } = await serveLegs(t, sdkServer(() => { throw Object.freeze(new Error('secret')) }))
  for (const request of [modern('tools/list'), { body: initialize() }]) {
    t.match(await send(url, request), { status: 500, last: { error: { message: 'Internal error.' } } })
    t.match(app.lines.splice(0).find(({ level }) => level === 50).err, /secret/)
  }
})

t.test('a missing scope gives the same challenge in both eras, and runs nothing', async (t) => {
  const extend = (mcp) => mcp.registerTool('write', { scopeChallenge: requireScopes('write') }, () => t.fail('ran'))
  for (const [more, metadata] of [
    [{}, undefined],
    [{ resource: new URL('http://localhost/mcp') }, 'http://localhost/.well-known/oauth-protected-resource/mcp'],
    [{ resourceMetadataUrl: 'https://mcp.example/about' }, 'https://mcp.example/about']
  ]) {
    const authInfo = () => ({ token: 't', clientId: 'c', scopes: [], ...more })
    for (const sessions of [{ owner: () => 'a' }, false]) {
      const { ask } = await inBothEras(t, extend, { authInfo, sessions })
      const [first, second] = (await ask('tools/call', { name: 'write' })).map(({ status, headers, text }) => [status, headers['www-authenticate'], text])
      t.strictSame(second, first)
      t.strictSame([first[0], /scope="write"/.test(first[1]), /resource_metadata="(.*?)"/.exec(first[1])?.[1]], [403, true, metadata])
    }
  }
})

t.test('context.http.req is a Request for a handler and for middleware around it', async (t) => {
  const describe = (req) => [req instanceof Request, req.method, req.headers.get('x-who'), req.clone().url.endsWith('/mcp')].join()
  const { url } = await serveLegs(t, sdkServer(() => {
    const mcp = new McpServer({ name: 'a', version: '1' })
    mcp.registerTool('inner', {}, ({ http }) => text(describe(new Request(http.req))))
    mcp.server.use('tools/call', (request, context, next) => request.params.name === 'outer' ? text(describe(context.http.req)) : next(request, context))
    return mcp
  }))
  const headers = { ...await shakeHands(url), 'x-who': 'me' }
  for (const name of ['inner', 'outer']) t.strictSame((await send(url, handshake('tools/call', { name }, { headers }))).last.result, text('true,POST,me,true'))
})

t.test('a prompt that returns nothing is an internal error', async (t) => {
  const { ask } = await inBothEras(t, (mcp) => mcp.registerPrompt('empty', {}, () => {}))
  for (const { last } of await ask('prompts/get', { name: 'empty' })) t.strictSame(last.error, { code: -32603, message: 'Internal error.' })
})

t.test('an error that the SDK runs into while it takes a call fails that call alone', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), ({ server }) => {
    const { buildContext } = server
    server.buildContext = (context, extra) => context.mcpReq.method === 'tools/list' ? JSON.parse('secret') : buildContext.call(server, context, extra)
  })))
  const headers = await shakeHands(url)
  t.strictSame((await send(url, handshake('tools/list', {}, { headers }))).last.error, { code: -32603, message: 'Internal error.' })
  t.strictSame((await send(url, handshake('ping', {}, { headers }))).last.result, {})
})
