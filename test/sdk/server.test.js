import { createRequire } from 'node:module'
import { promisify } from 'node:util'
import { fromJsonSchema, McpServer, ProtocolError, Server } from '@modelcontextprotocol/server'
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import t from 'tap'
import { fastifyRequest, sdkServer } from 'fastify-mcp-era/sdk'
import { callText, CLIENTS, connect, V1 } from '../support/clients.js'
import { loggingApp } from '../support/endpoint.js'
import { send, sleep, start, until } from '../support/http.js'
import { handshake, initialize, modern, notification, rpc, text } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const info = { name: 'test', version: '1' }

t.test('wrong options stop the boot', async (t) => {
  const factory = sdkFactory()
  for (const [args, message] of [
    [[new McpServer(info)], /returns a new McpServer, not a server/],
    [[factory, null], /takes an object/],
    [[factory, { session: {} }], /no option "session"/],
    [[factory, { sessions: true }], /an object, or false/],
    [[factory, { sessions: { idleTimeout: 2 ** 31 } }], /whole milliseconds/],
    [[factory, { cluster: {} }], /redisCluster/]
  ]) t.throws(() => sdkServer(...args), { code: 'FST_MCP_INVALID_OPTION', message })
  await t.rejects(serveLegs(t, sdkServer(factory, { sessions: { maxPerOwner: 1 } })), /maxPerOwner" needs "sessions.owner", or "auth"/)
  const unowned = () => sdkServer(factory, { authInfo: () => undefined })
  await t.rejects(serveLegs(t, unowned()), /set "sessions.owner"/)
  await t.resolves(serveLegs(t, unowned(), { handshake: undefined }))
})

t.test('the factory and a tool see the request and its authInfo, and a token can rotate', async (t) => {
  const authInfo = async ({ headers }) => ({ token: headers.authorization, clientId: 'app', scopes: [] })
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server, built) => {
    server.registerTool('who', {}, (context) => text([
      built.era, built.authInfo.token, built.request.headers.authorization, context.http.authInfo.token, fastifyRequest(context).headers.authorization
    ]))
  }), { authInfo, sessions: { owner: () => 'user' } }))
  const who = async (request) => (await send(url, request)).last.result.content[0].text
  t.equal(await who(modern('tools/call', { name: 'who' }, { headers: { authorization: 'a' } })), 'modern,a,a,a,a')
  const session = await shakeHands(url, { headers: { authorization: 'old' } })
  t.equal(await who(handshake('tools/call', { name: 'who' }, { headers: { ...session, authorization: 'new' } })), 'legacy,old,old,new,new')
  t.equal(fastifyRequest({}), undefined, 'a call over another transport has none')
})

t.test('a factory that throws or reuses its server gives an internal error, and harms no session', async (t) => {
  const shared = new McpServer(info)
  const { app, url } = await serveLegs(t, sdkServer(({ request }) => {
    if (request.headers['x-fail']) throw Object.assign(new Error('secret'), { statusCode: 401 })
    return shared
  }))
  const session = await shakeHands(url)
  for (const [headers, logged] of [[{ 'x-fail': '1' }, /secret/], [{}, /must return a new server each time/]]) {
    for (const request of [modern('tools/list', {}, { headers }), { headers, body: initialize() }]) {
      const answer = await send(url, request)
      t.strictSame([answer.status, answer.last], [500, { jsonrpc: '2.0', id: request.body.id, error: { code: -32603, message: 'Internal error.' } }])
      t.match(app.lines.splice(0).filter(({ level }) => level === 50), [{ err: { message: logged } }])
    }
  }
  t.strictSame((await send(url, { headers: session, body: rpc('ping') })).last.result, {})
})

t.test('a tool\'s ProtocolError is the SDK\'s to report', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => {
    server.registerTool('deliberate', {}, () => { throw new ProtocolError(-32602, 'No such city') })
    server.registerTool('a, a', {}, () => text('odd name'))
  })))
  t.match((await send(url, modern('tools/call', { name: 'deliberate' }))).last.result, { isError: true, ...text('No such city') })
  t.match((await send(url, modern('tools/call', { name: 'a, a' }))).last.result, text('odd name'))
})

t.test('a modern call shows its server the client and its id, and sends no progress unasked', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (mcp) => mcp.registerTool('client', {}, async ({ mcpReq }) => {
    await mcpReq.notify({ method: 'notifications/progress', params: { progressToken: 1, progress: 1 } })
    return text([mcpReq.id, mcp.server.getClientVersion().name, Object.keys(mcp.server.getClientCapabilities())])
  }))))
  const _meta = { 'io.modelcontextprotocol/clientInfo': { name: 'app', version: '1' } }
  const { messages } = await send(url, modern('tools/call', { name: 'client', _meta }, { capabilities: { roots: {} } }))
  t.strictSame(messages.map(({ result }) => result?.content), [text('7,app,roots').content])
})

t.test('a handler gets its request whatever the Host, and may throw or send anything', async (t) => {
  const { app, url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (mcp) => {
    mcp.registerTool('url', {}, ({ http }) => text(http.req.url))
    mcp.registerTool('text', {}, () => Promise.reject('secret')) // eslint-disable-line prefer-promise-reject-errors
    mcp.registerTool('bigint', {}, async ({ mcpReq }) => text(await mcpReq.notify({ method: 'notifications/own', params: { count: 1n } })))
  })))
  const call = async (name, headers) => (await send(url, modern('tools/call', { name }, { headers }))).last.result.content[0].text
  t.strictSame([await call('url', { host: 'a b' }), await call('text'), await call('bigint')], ['http://localhost/', 'Internal error.', 'undefined'])
  t.match(app.lines.filter(({ level }) => level === 50).map(({ msg }) => msg), ['MCP handler failed', 'MCP notification was not sent'])
})

t.test('an error in a tool\'s schema is logged and not sent', async (t) => {
  const schema = fromJsonSchema({ type: 'object' }, { getValidator: () => () => { throw new Error('secret') } })
  const { app, url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => {
    for (const name of ['inputSchema', 'outputSchema']) server.registerTool(name, { [name]: schema }, () => ({ structuredContent: {} }))
  })))
  for (const name of ['inputSchema', 'outputSchema']) {
    t.has((await send(url, modern('tools/call', { name }))).last.result, { isError: true, ...text('Internal error.') })
    t.match(app.lines.splice(0).filter(({ level }) => level === 50), [{ err: { message: 'secret' } }])
  }
})

t.test('a notification that comes too late is dropped', async (t) => {
  let late
  const { app, url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => server.registerTool('leaves', {}, ({ mcpReq }) => {
    late = () => Promise.all([
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken: 1, progress: 1 } }),
      mcpReq.log('error', 'late'),
      server.sendLoggingMessage({ level: 'error', data: 'late' })
    ])
    return text('done')
  }))))
  for (const request of [modern('tools/call', { name: 'leaves' }), handshake('tools/call', { name: 'leaves' }, { headers: await shakeHands(url) })]) {
    await send(url, request)
    await t.resolves(late())
  }
  await app.close()
  await t.resolves(late(), 'also once its session has ended')
  t.strictSame(app.lines.filter(({ level }) => level >= 40), [])
})

t.test('a header that no web Request can hold fails only a call that needs one', async (t) => {
  const app = loggingApp().addHook('onRequest', async ({ headers }) => { headers['x-user'] &&= 'Łukasz' })
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) =>
    server.registerTool('user', {}, ({ http }) => text(http.req.headers.get('x-user'))))), { app })
  const headers = await shakeHands(url)
  const ask = async (method, params) => (await send(url, modern(method, params, { headers: { 'x-user': '1' } }))).last.result
  t.match([await ask('tools/call', { name: 'user' }), await ask('tools/list')], [{ isError: true }, { tools: Array }])
  t.strictSame((await send(url, { headers: { ...headers, 'x-user': '1' }, body: rpc('ping') })).last.result, {})
})

t.test('a server from the SDK\'s CommonJS build works, and what is no server is named as the fault', async (t) => {
  const required = createRequire(import.meta.url)('@modelcontextprotocol/server')
  const { url } = await serveLegs(t, sdkServer(() => {
    const server = new required.McpServer(info)
    server.registerTool('a', {}, () => text('required'))
    server.registerTool('b', {}, () => { throw new required.ProtocolError(-32602, 'deliberate') })
    server.registerTool('c', {}, () => { throw new Error('secret') })
    return server
  }))
  for (const setup of CLIENTS) {
    const client = await connect(t, setup, url)
    t.strictSame([await callText(client, 'a'), await callText(client, 'b')], ['required', 'deliberate'], setup.name)
    t.equal(await callText(client, 'c'), 'Internal error.')
  }
  const old = await serveLegs(t, sdkServer(() => ({ server: info })))
  for (const request of [modern('tools/list'), { body: initialize() }]) {
    t.equal((await send(old.url, request)).status, 500)
    t.match(old.app.lines.splice(0).find(({ err }) => err).err.message, /must return a server that has connect/)
  }
})

t.test('a modern call whose client left before it began is not run', async (t) => {
  let proceed
  let runs = 0
  const scopeChallenge = () => new Promise((resolve) => { proceed = resolve })
  const { app, url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => server.registerTool('late', { scopeChallenge }, () => text(++runs)))))
  const { drop } = start(url, modern('tools/call', { name: 'late' }))
  await until(() => proceed)
  drop()
  await until(async () => await promisify(app.server.getConnections).call(app.server) === 0)
  await sleep(20)
  proceed()
  await sleep(20)
  t.equal(runs, 0)
})

t.test('a low-level Server works, and keeps its onerror', async (t) => {
  const errors = []
  const { url } = await serveLegs(t, sdkServer(() => {
    const server = new Server(info, { capabilities: { tools: {} } })
    server.setRequestHandler('tools/call', ({ params }) => text(params.name))
    server.onerror = (error) => errors.push(error)
    return server
  }))
  for (const setup of CLIENTS) t.equal(await callText(await connect(t, setup, url), 'echo'), 'echo')
  const headers = await shakeHands(url)
  await send(url, { headers, body: notification('notifications/progress', { progressToken: 5, progress: 1 }) })
  t.match(errors, [{ message: /unknown token/ }])
})

t.test('one tool that returns inputRequired serves every client', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory()))
  for (const setup of CLIENTS) {
    const prepare = (client) => client.setRequestHandler(setup === V1 ? ElicitRequestSchema : 'elicitation/create', () => ({ action: 'accept', content: { name: setup.name } }))
    t.equal(await callText(await connect(t, setup, url, { capabilities: { elicitation: {} }, prepare }), 'ask'), setup.name)
  }
})

t.test('the official clients cancel a call', async (t) => {
  for (const setup of CLIENTS) {
    const probe = newProbe()
    const { url } = await serveLegs(t, sdkServer(sdkFactory(probe)))
    const cancellation = new AbortController()
    const call = callText(await connect(t, setup, url), 'wait', {}, { signal: cancellation.signal })
    await until(() => probe.waiting)
    cancellation.abort()
    await t.rejects(call)
    t.ok(await until(() => probe.aborted), setup.name)
  }
})

t.test('a message with a key that the SDK does not know is answered', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory()))
  t.match(await send(url, { headers: await shakeHands(url), body: { ...rpc('ping'), extra: 1 } }), { status: 200, last: { id: 7, result: {} } })
})

t.test('with no session, a cancellation in a batch stops no other member', async (t) => {
  const { url } = await serveLegs(t, sdkServer(sdkFactory(), { sessions: false }))
  const body = [rpc('ping', {}, 'a'), notification('notifications/cancelled', { requestId: 1 })]
  t.strictSame((await send(url, { body })).messages, [{ jsonrpc: '2.0', id: 'a', result: {} }])
  const refusing = await serveLegs(t, sdkServer(sdkFactory(newProbe(), ({ server }) => server.use('initialize', () => { throw new ProtocolError(1, 'No') })), { sessions: false }))
  t.strictSame((await send(refusing.url, { body: initialize() })).last.error, { code: 1, message: 'No' })
})

t.test('a call that has ended cannot ask its client', async (t) => {
  let ask
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => server.registerTool('leaves', {}, ({ mcpReq }) => {
    ask = () => mcpReq.send({ method: 'ping' })
    return text('done')
  }))))
  await send(url, handshake('tools/call', { name: 'leaves' }, { headers: await shakeHands(url) }))
  await t.rejects(ask(), /call has ended/)
})
