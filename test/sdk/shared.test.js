import { createRequire } from 'node:module'
import { McpServer, requireScopes } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import t from 'tap'
import { z } from 'zod'
import mcpEra from 'fastify-mcp-era'
import { fastifyRequest, sdkServer } from 'fastify-mcp-era/sdk'
import { accept, CAN_ASK } from '../support/asking.js'
import { open, send, until } from '../support/http.js'
import { CAPABILITIES, MODERN, modern, notification, text } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { QUESTION, sdkFactory, serveLegs } from '../support/servers.js'

const owner = ({ headers }) => headers['x-user']
const authInfo = (request) => ({ token: owner(request), clientId: 'app', scopes: [] })
const required = createRequire(import.meta.url)('@modelcontextprotocol/server')

const newFactory = (Server) => (probe) => {
  Object.assign(probe, { servers: [], closed: 0 })
  return () => {
    const mcp = new Server({ name: 'new', version: '1' })
    let count = 0
    probe.servers.push(mcp)
    mcp.server.onclose = () => probe.closed++
    mcp.registerTool('run', { inputSchema: z.looseObject({}) }, (args, context) => probe.run(args, context))
    mcp.registerTool('count', {}, () => text(++count))
    return mcp
  }
}

/** What a tool of each SDK sees of its call. */
const SDKS = {
  '1.x': [oldFactory, (extra, server) => ({ ...extra, notify: extra.sendNotification, capabilities: () => server.getClientCapabilities() })],
  '2.x': [newFactory(McpServer), ({ mcpReq, http }) => ({ ...mcpReq, ...http, capabilities: () => mcpReq.envelope[CAPABILITIES] })]
}
SDKS['2.x from require'] = [newFactory(required.McpServer), SDKS['2.x'][1]]

for (const [sdk, [factory, view]] of Object.entries(SDKS)) {
  async function start (t, shared) {
    const probe = {}
    const server = sdkServer(factory(probe), { shared, authInfo, sessions: { owner } })
    const { url, app } = await serveLegs(t, server)
    const request = (user, method, params, capabilities) => modern(method, params, { capabilities, headers: { 'x-user': user } })
    const count = async (user) => (await send(url, request(user, 'tools/call', { name: 'count' }))).last.result.content[0].text
    return { url, app, server, probe, request, count }
  }

  t.test(`${sdk}: many callers with one id share a server, and nothing else`, async (t) => {
    const { url, probe, request } = await start(t, true)
    const releases = []
    const aborted = []
    probe.run = async (_args, context, server) => {
      const { signal, authInfo, _meta, notify, capabilities } = view(context, server)
      signal.addEventListener('abort', () => aborted.push(authInfo.token))
      await notify({ method: 'notifications/progress', params: { progressToken: _meta.progressToken, progress: 1, message: authInfo.token } })
      await new Promise((resolve) => releases.push(resolve))
      return text([authInfo.token, owner(fastifyRequest(context)), Object.keys(capabilities().experimental)])
    }
    const users = Array.from({ length: 40 }, (_, index) => `user${index}`)
    const calls = await Promise.all(users.map((user) =>
      open(url, request(user, 'tools/call', { name: 'run', _meta: { progressToken: 'p' } }, { experimental: { [user]: {} } }))))
    await until(() => releases.length === users.length)
    calls.pop().drop()
    await until(() => aborted.length)
    for (const release of releases.reverse()) release()
    await Promise.all(calls.map(({ ended }) => ended))
    t.strictSame(aborted, [users.pop()])
    t.strictSame(calls.map(({ messages: [progress, ...rest] }) => [progress.params, ...rest.map(({ result }) => result.content[0].text)]),
      users.map((user) => [{ progressToken: 'p', progress: 1, message: user }, `${user},${user},${user}`]))
    t.equal(probe.servers.length, 1)
  })

  t.test(`${sdk}: each owner's server keeps its state, and announces to that owner`, async (t) => {
    const { url, app, probe, request, count } = await start(t, 'owner')
    t.strictSame([await count('a'), await count('a'), await count('b'), await count('a')], ['1', '2', '1', '3'])
    const streams = await Promise.all(['a', 'b'].map((user) => open(url, request(user, 'subscriptions/listen', { notifications: { toolsListChanged: true } }))))
    probe.servers[0].sendToolListChanged()
    await until(() => streams[0].messages.length === 2)
    await app.close()
    await Promise.all(streams.map(({ ended }) => ended))
    t.strictSame(streams.map(({ messages }) => messages.map(({ method }) => method?.split('/')[1])), [['subscriptions', 'tools', undefined], ['subscriptions', undefined]])
    t.equal(probe.closed, 2)
  })

  for (const shared of [true, 'owner']) {
    t.test(`${sdk}, shared: ${shared}: a server that closes itself is made again`, async (t) => {
      const { probe, count } = await start(t, shared)
      t.strictSame([await count('a'), await count('a')], ['1', '2'])
      await probe.servers[0].close()
      t.equal(await count('a'), '1')
    })
  }
}

t.test('a factory that fails is tried again, and one for all callers gets no request', async (t) => {
  for (const shared of [true, 'owner']) {
    const make = oldFactory({})
    let tries = 0
    const factory = (context) => tries++ === 0 ? context.request.missing.server : make()
    const { url, app } = await serveLegs(t, sdkServer(factory, { shared, sessions: { owner: () => 'a' } }))
    t.strictSame([(await send(url, modern('tools/list'))).status, (await send(url, modern('tools/list'))).status], [500, 200])
    if (shared === true) t.match(app.lines.find(({ err }) => err).err.message, 'the factory has no request')
  }
})

t.test('a server for each owner needs owners', async (t) => {
  await t.rejects(Fastify().register(mcpEra, sdkServer(oldFactory({}), { shared: 'owner' }).legs).ready(), /needs "sessions.owner", or "auth"/)
  t.throws(() => sdkServer(oldFactory({}), { shared: 'yes' }), /true, false or "owner"/)
})

t.test('2.x: a shared server answers as one that is made for the request', async (t) => {
  const KEY = 'io.modelcontextprotocol/'
  const LATER = '2027-01-01'
  const factory = sdkFactory(undefined, (mcp) => {
    mcp.registerTool('write', { scopeChallenge: requireScopes('write') }, () => text('written'))
    mcp.registerTool('log', {}, async ({ mcpReq }) => {
      for (const level of ['info', 'error']) await mcpReq.log(level, level)
      return text('logged')
    })
    mcp.registerTool('push', {}, async ({ mcpReq }) => text(await mcpReq.elicitInput(QUESTION.params).catch(({ message }) => message)))
  })
  const options = { authInfo: () => ({ token: 't', clientId: 'app', scopes: [], resource: new URL('https://api.example/mcp') }), sessions: false }
  const urls = []
  for (const shared of [false, true]) urls.push((await serveLegs(t, sdkServer(factory, { ...options, shared }), { versions: { modern: [LATER, MODERN] } })).url)
  const tool = (name, params, more) => modern('tools/call', { name, ...params }, more)
  const can = { capabilities: CAN_ASK }
  const region = { arguments: { region: 'eu' } }
  const { headers, body } = modern('notifications/own')

  const alike = [
    ...['server/discover', 'tools/list', 'resources/list', 'prompts/list', 'ping', 'logging/setLevel', 'no/such'].map((method) => modern(method)),
    ...['test://broken', 'test://refused', 'test://none'].map((uri) => modern('resources/read', { uri })),
    ...['fail', 'unserializable', 'unknown', 'add', 'log', 'write', 'ask'].map((name) => tool(name)),
    tool('ask', {}, can), tool('ask', { inputResponses: { name: accept({ name: 'x' }) } }, can), tool('push', {}, can),
    tool('log', { _meta: { [`${KEY}logLevel`]: 'error' } }),
    tool('regional', region, { headers: { 'mcp-param-region': 'eu' } }),
    modern('tools/list', {}, { claim: LATER }), tool('add', {}, { claim: LATER }), modern('subscriptions/listen', { notifications: {} }, { claim: LATER }),
    modern('subscriptions/listen', { notifications: {} }),
    { headers, body: notification(body.method, body.params) }
  ]
  const worded = [
    tool('regional', region), tool('regional', region, { headers: { 'mcp-param-region': 'us' } }),
    ...[{ [`${KEY}logLevel`]: 'loud' }, { [`${KEY}clientInfo`]: 1 }, { [CAPABILITIES]: { roots: 1 } }, { progressToken: {} }]
      .flatMap((_meta) => [tool('not listed', { _meta }), modern('subscriptions/listen', { notifications: {}, _meta })])
  ]
  for (const request of [...alike, ...worded]) {
    const [own, shared] = (await Promise.all(urls.map((url) => send(url, request)))).map(({ status, headers, messages, last }) =>
      [status, headers['www-authenticate'], alike.includes(request) ? messages : last.error?.code])
    t.strictSame(shared, own, JSON.stringify(request.body.params).replaceAll(KEY, ''))
  }
})

t.test('2.x: a shared server\'s resource updates reach those who listen', async (t) => {
  let sdk
  const { url } = await serveLegs(t, sdkServer(sdkFactory(undefined, (mcp) => { sdk = mcp.server }), { shared: true }))
  const stream = await open(url, modern('subscriptions/listen', { notifications: { resourceSubscriptions: ['a://1'] } }))
  for (const uri of ['a://2', 'a://1']) await sdk.sendResourceUpdated({ uri })
  await until(() => stream.messages.length === 2)
  t.equal(stream.last.params.uri, 'a://1')
})

t.test('2.x: a request that a server hands to itself has its error masked and logged', async (t) => {
  let sdk
  const { url, app } = await serveLegs(t, sdkServer(sdkFactory(undefined, (mcp) => { sdk = mcp.server }), { shared: true }))
  await send(url, modern('tools/list'))
  const sent = t.capture(sdk.transport, 'send', async () => {})
  sdk.transport.onmessage(modern('resources/read', { uri: 'test://broken' }).body)
  await until(() => sent.calls.length)
  t.strictSame([sent.calls[0].args[0].error.message, app.lines.find(({ err }) => err).err.message], ['Internal error.', 'secret'])
})
