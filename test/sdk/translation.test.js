import { CallToolRequestSchema, ListRootsResultSchema, ListToolsRequestSchema, McpError, ReadResourceRequestSchema, SubscribeRequestSchema, UnsubscribeRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import t from 'tap'
import { z } from 'zod'
import { oauth } from 'fastify-mcp-era/oauth'
import { fastifyRequest, sdkServer } from 'fastify-mcp-era/sdk'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { refused } from '../support/endpoint.js'
import { record } from '../support/hooks.js'
import { open, send, start as startRequest, until } from '../support/http.js'
import { bearer, now, RESOURCE } from '../support/issuer.js'
import { CAPABILITIES, MODERN, modern, notification, text } from '../support/messages.js'
import { NAME_FORM, oldFactory } from '../support/old-server.js'
import { serveLegs } from '../support/servers.js'

const KEY = 'io.modelcontextprotocol/'
const SERVER_INFO = { [`${KEY}serverInfo`]: { name: 'old', version: '1' } }
const regional = (header) => ({ type: 'object', properties: { region: { type: 'string', 'x-mcp-header': header } } })

async function start (t, options, extend, endpoint) {
  const probe = {}
  const server = sdkServer(oldFactory(probe, extend), { shared: false, ...options })
  const { url, app } = await serveLegs(t, server, endpoint)
  const ask = (...args) => send(url, modern(...args))
  return { url, app, server, probe, ask, run: (params, more) => ask('tools/call', { name: 'run', ...params }, more) }
}

/** Gives a server the tools that `list(params)` names, which all say "done". */
function serveTools ({ server }, list) {
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => list(params))
  server.setRequestHandler(CallToolRequestSchema, () => text('done'))
}

for (const shared of [false, true]) {
  t.test(`shared: ${shared}`, async (t) => {
    t.test('discover tells what initialize did, and the methods of the handshake are gone', async (t) => {
      const { url, ask, probe } = await start(t, { shared }, ({ server }) => server.registerCapabilities({ tasks: { list: {} } }))
      t.strictSame((await ask('server/discover')).last.result, {
        supportedVersions: [MODERN],
        capabilities: { logging: {}, tools: { listChanged: true } },
        instructions: 'Be kind.',
        ttlMs: 0,
        cacheScope: 'private',
        resultType: 'complete',
        _meta: SERVER_INFO
      })
      for (const method of ['ping', 'logging/setLevel', 'tasks/list', 'no/such']) refused(t, await ask(method, { level: 'error' }), 404, -32601, /not found/)
      const { headers, body } = modern('notifications/roots/list_changed')
      t.equal((await send(url, { headers, body: notification(body.method, body.params) })).status, 202)
      t.equal(probe.closed, shared ? 0 : 6)
    })

    t.test('the envelope becomes the client, and all else passes in both directions', async (t) => {
      const { run, ask, probe } = await start(t, { shared })
      probe.run = (args, extra, server) => {
        const { url, headers } = extra.requestInfo
        probe.seen = [args, extra._meta, server.getClientCapabilities(), server.getClientVersion(), url.pathname, headers['x-own'], fastifyRequest(extra).id.length > 0]
        return { ...text('a'), later: [1], _meta: { own: 1 } }
      }
      const clientInfo = { name: 'app', version: '2' }
      const _meta = { own: 2, [`${KEY}clientInfo`]: clientInfo, [`${KEY}related-task`]: { taskId: 'a' } }
      const { last } = await run({ arguments: { a: 1 }, task: { ttl: 1 }, _meta }, { capabilities: { elicitation: {}, tasks: {} }, headers: { 'x-own': '3' } })
      t.strictSame(last, { jsonrpc: '2.0', id: 7, result: { ...text('a'), later: [1], resultType: 'complete', _meta: { own: 1, ...SERVER_INFO } } })
      t.strictSame(probe.seen, [{ a: 1 }, { own: 2 }, { elicitation: { form: {} } }, clientInfo, '/mcp', '3', true])
      t.match((await ask('tools/list')).last.result, { ttlMs: 0, cacheScope: 'private', resultType: 'complete' })
      for (const _meta of [{ progressToken: {} }, { progressToken: 0.5 }, { [`${KEY}related-task`]: 1 }]) {
        refused(t, await ask('tools/call', { name: 'never listed', _meta }), 400, -32600, /_meta is malformed/)
      }
      t.match((await run({ requestState: 'forged' })).last.error, { code: -32602, message: 'names no call' })
    })

    t.test('errors get the modern codes, and what was thrown is masked', async (t) => {
      let thrown
      const { ask, server, app } = await start(t, { shared }, ({ server }) => {
        server.registerCapabilities({ resources: {} })
        server.setRequestHandler(ReadResourceRequestSchema, () => { throw thrown })
        server.fallbackRequestHandler = () => { throw thrown }
      })
      const seen = record(server)
      const masked = { code: -32603, message: 'Internal error.' }
      for (const [error, expected, method = 'resources/read'] of [
        [new Error('secret'), masked],
        [Object.assign(new Error('secret'), { code: 14, data: 'secret' }), masked],
        [new McpError(-32002, 'No.'), { code: -32602, message: 'MCP error -32002: No.', data: { uri: 'a://b' } }],
        [new McpError(-32602, 'No.', 1), { code: -32602, message: 'MCP error -32602: No.', data: 1 }],
        [new McpError(-32002, 'No.'), { code: -32602, message: 'MCP error -32002: No.' }, 'own/method'],
        [new McpError(4001, 'No.', [1]), { code: 4001, message: 'MCP error 4001: No.', data: [1] }],
        [new McpError(-32042, 'No.'), { code: -32602, message: 'MCP error -32042: No.' }],
        [new McpError(-32042, 'No.', { elicitations: [{ mode: 'url' }] }), { code: -32602, message: 'MCP error -32042: No.' }, 'own/method']
      ]) {
        thrown = error
        t.strictSame((await ask(method, { uri: 'a://b' }, { capabilities: CAN_ASK })).last.error, expected)
      }
      t.equal(seen.after[0].error.message, 'secret')
      t.equal(app.lines.filter(({ err }) => err?.message === 'secret').length, 2)
    })

    t.test('-32042 asks for a visit, and the retry runs the call again', async (t) => {
      const { run, probe } = await start(t, { shared })
      const params = { mode: 'url', url: 'https://app.example/connect', message: 'Connect.' }
      probe.run = () => { throw new McpError(-32042, 'Connect first.', { elicitations: [{ ...params, elicitationId: 'a' }] }) }
      const asked = (await run({ inputResponses: { 'input-1': { roots: [] } } }, { capabilities: CAN_ASK })).last
      t.strictSame([Object.values(asked.result.inputRequests), asked.result._meta], [[{ method: 'elicitation/create', params }], SERVER_INFO])
      refused(t, await run({}, { capabilities: { elicitation: {} } }), 400, -32021, /elicitation/)
      refused(t, await run(answering(asked, { action: 'decline' }), { capabilities: CAN_ASK }), 200, -32602, /Connect first/)
      const again = (await run({}, { capabilities: CAN_ASK })).last
      probe.run = () => text('connected')
      t.strictSame((await run(answering(again, accept()), { capabilities: CAN_ASK })).last.result.content, text('connected').content)
    })

    t.test('a client gets the progress and the log levels that it asked for', async (t) => {
      const { run, probe } = await start(t, { shared })
      probe.run = async (_args, { _meta: { progressToken = 0 }, sendNotification, sessionId }, server) => {
        await sendNotification({ method: 'notifications/progress', params: { progressToken, progress: 1 } })
        await server.notification({ method: 'notifications/progress', params: { progressToken, progress: 2 } })
        for (const level of ['debug', 'error']) await server.sendLoggingMessage({ level, data: level }, sessionId)
        for (const method of ['tasks/status', 'tools/list_changed', 'own']) await sendNotification({ method: `notifications/${method}` })
        await server.ping()
        return text('done')
      }
      const heard = async (_meta) => (await run({ _meta })).messages.slice(0, -1).map(({ method, params }) => params ?? method)
      t.strictSame(await heard({}), ['notifications/own'])
      t.strictSame(await heard({ progressToken: 5, [`${KEY}logLevel`]: 'info' }),
        [{ progressToken: 5, progress: 1 }, { progressToken: 5, progress: 2 }, { level: 'error', data: 'error' }, 'notifications/own'])
      t.equal((await heard({ [`${KEY}logLevel`]: 'debug' })).length, 3)
      refused(t, await run({ _meta: { [`${KEY}logLevel`]: 'loud' } }), 200, -32602, /logLevel must be one of/)
    })

    for (const isRelated of [true, false]) {
      t.test(`a tool that awaits its notifications waits for its reader (related: ${isRelated})`, async (t) => {
        const { url, probe, run } = await start(t, { shared })
        const COUNT = 400
        let sent = 0
        probe.run = async ({ isProbe }, { _meta: { progressToken }, sendNotification }, server) => {
          if (isProbe) return text(sent)
          const notify = isRelated ? sendNotification : (message) => server.notification(message)
          for (; sent < COUNT; sent++) await notify({ method: 'notifications/progress', params: { progressToken, progress: sent, message: 'x'.repeat(100_000) } })
          return text('flooded')
        }
        const response = await startRequest(url, modern('tools/call', { name: 'run', _meta: { progressToken: 1 } })).response
        await until(async (before = sent) => (await run({ arguments: { isProbe: true } })) && sent === before)
        t.ok(sent < COUNT / 2)
        let bytes = 0
        for await (const chunk of response) bytes += chunk.length
        t.ok(response.complete && bytes > COUNT * 100_000)
      })
    }

    t.test('a loop of notifications that nobody gets leaves room for the retry', async (t) => {
      const { run, probe } = await start(t, { shared })
      probe.run = async (_args, { sendNotification }, server) => {
        const state = { turns: 0 }
        server.elicitInput({ message: '?', requestedSchema: NAME_FORM }).then(({ action }) => { state.action = action })
        while (!state.action && ++state.turns < 200_000) await sendNotification({ method: 'notifications/message', params: { level: 'info' } })
        return text(state.action)
      }
      const asked = await run({}, { capabilities: CAN_ASK })
      t.strictSame((await run(answering(asked.last, { action: 'decline' }))).last.result.content, text('decline').content)
    })

    t.test('a client that leaves cancels its call', async (t) => {
      const { url, probe, server } = await start(t, { shared })
      const seen = record(server)
      probe.run = (_args, { signal }) => new Promise(() => { probe.signal = signal })
      const { drop } = startRequest(url, modern('tools/call', { name: 'run' }))
      await until(() => probe.signal)
      t.equal(server.stats().calls, 1)
      drop()
      await until(() => probe.signal.aborted)
      t.strictSame([await seen.ended(), server.stats().calls, probe.closed], [['run cancelled'], 0, shared ? 0 : 1])
    })

    t.test('requests made together are asked together, if the client can be asked', async (t) => {
      const { run, ask, probe } = await start(t, { shared }, ({ server }) => {
        server.fallbackRequestHandler = () => server.listRoots().catch(({ code }) => ({ code }))
      })
      probe.run = async (_args, { sendRequest }, server) => text(JSON.stringify(await Promise.all([
        sendRequest({ method: 'roots/list' }, ListRootsResultSchema),
        server.request({ method: 'sampling/createMessage', params: { messages: [], maxTokens: 1 } }, z.looseObject({})),
        server.request({ method: 'own/request' }, z.looseObject({})).catch(({ code }) => code)
      ])))
      const can = { capabilities: CAN_ASK }
      const { inputRequests, requestState } = (await run({}, can)).last.result
      t.strictSame(Object.values(inputRequests), [{ method: 'roots/list' }, { method: 'sampling/createMessage', params: { messages: [], maxTokens: 1 } }])
      refused(t, await run({ requestState, inputResponses: { 'input-1': { _meta: 1 } } }, can), 200, -32602, /inputResponses/)
      const rest = (await run({ requestState, inputResponses: { 'input-1': { roots: [] }, other: {} } }, can)).last
      t.strictSame(Object.keys(rest.result.inputRequests), ['input-2'])
      refused(t, await run(answering(rest, { model: 'm' }), can), 200, -32602, /a role, a model and content/)
      const sampled = { role: 'assistant', model: 'm', content: text('a').content[0] }
      t.strictSame(JSON.parse((await run(answering(rest, sampled), can)).last.result.content[0].text), [{ roots: [] }, sampled, -32601])

      t.strictSame((await run({}, { capabilities: { roots: {} } })).last.error.data, { requiredCapabilities: { sampling: {} } })
      t.equal((await ask('own/method', {}, can)).last.result.code, -32601, 'only three methods may ask')
    })

    t.test('Mcp-Param headers are checked by the server\'s own list', async (t) => {
      const tools = [{ name: 'regional', inputSchema: regional('Region') }, { name: 'invalid', inputSchema: regional('not a token') }, { name: 'plain' }]
      let lists = 0
      const { ask, probe } = await start(t, { shared }, (mcp) => serveTools(mcp, ({ cursor }) => {
        lists++
        return cursor ? { tools } : { tools: [], nextCursor: 'more' }
      }))
      const status = async (name, headers) => (await ask('tools/call', { name, arguments: { region: 'eu' } }, { headers })).status
      t.strictSame([await status('plain'), await status('plain'), lists], [200, 200, 2], 'one list of two pages')
      t.strictSame([await status('regional', { 'mcp-param-region': 'eu' }), await status('invalid'), await status('unknown')], [200, 200, 200])
      refused(t, await ask('tools/call', { name: 'regional', arguments: { region: 'eu' } }, { headers: { 'mcp-param-region': 'us' } }), 400, -32020, /Mcp-Param-Region/)
      t.equal(await status('regional'), 400)
      tools[0].inputSchema = regional('Zone')
      t.equal(await status('regional', { 'mcp-param-zone': 'eu' }), 200, 'an old list refuses nothing')
      tools[2].inputSchema = regional('Zone')
      await probe.servers.at(-1).server.sendToolListChanged()
      t.strictSame([await status('plain', { 'mcp-param-zone': 'us' }), await status('plain')], [400, 400])
    })

    t.test('a listen stream has what its server announces, for as long as both last', async (t) => {
      const asked = []
      const { url, probe, server } = await start(t, { shared }, ({ server }) => {
        server.registerCapabilities({ resources: { subscribe: true } })
        server.setRequestHandler(SubscribeRequestSchema, ({ params: { uri } }) => {
          if (uri === 'a://secret') throw new McpError(-32602, 'No.')
          return { count: asked.push(uri) }
        })
      })
      const listen = () => open(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true, promptsListChanged: true, resourceSubscriptions: ['a://1', 'a://secret'] } }))
      const stream = await listen()
      const { server: sdk } = probe.servers[0]
      for (const uri of ['a://secret', 'a://2', 'a://1']) await sdk.sendResourceUpdated({ uri })
      await sdk.sendToolListChanged()
      t.equal(await sdk.listRoots().catch(({ code }) => code), -32601)
      server.notify.resourceUpdated('a://1')
      await until(() => stream.messages.length === 4)
      t.strictSame([probe.closed, server.stats().streams], [0, 1])
      await sdk.close()
      await stream.ended
      t.strictSame(stream.messages.map(({ params, method, result }) => params?.notifications ?? params?.uri ?? method ?? result.resultType),
        [{ toolsListChanged: true, resourceSubscriptions: ['a://1'] }, 'a://1', 'notifications/tools/list_changed', 'a://1', 'complete'])

      const next = await listen()
      next.drop()
      await until(() => server.stats().streams === 0)
      t.strictSame([asked, probe.closed], [['a://1', 'a://1'], shared ? 1 : 2])
    })
  })
}

t.test('one caller\'s tool with no header does not excuse another\'s of that name', async (t) => {
  const { ask } = await start(t, {}, (mcp, { request }) => serveTools(mcp, () =>
    ({ tools: [{ name: 'a', inputSchema: request.headers.authorization === 'Bearer b' ? regional('Region') : {} }] })))
  const status = async (user) => (await ask('tools/call', { name: 'a', arguments: { region: 'eu' } }, { headers: bearer(user) })).status
  t.strictSame([await status('a'), await status('b'), await status('a')], [200, 400, 200])
})

t.test('what is remembered of tool lists is bounded', async (t) => {
  const tools = Array.from({ length: 10_001 }, (_, index) => ({ name: `t${index}`, inputSchema: { type: 'object' } }))
  let lists = 0
  const { ask } = await start(t, { shared: true }, (mcp) => serveTools(mcp, () => ({ tools, count: ++lists })))
  const listsAfter = async (name) => await ask('tools/call', { name }) && lists
  t.strictSame([await listsAfter('t9'), await listsAfter('t9'), await listsAfter('t0')], [1, 1, 2])
})

t.test('capabilities that the server refuses are the client\'s fault', async (t) => {
  const { ask, probe } = await start(t)
  refused(t, await ask('tools/list', {}, { capabilities: { roots: { listChanged: 'yes' } } }), 400, -32602, CAPABILITIES)
  t.equal(probe.closed, 1)
})

t.test('listeners of a shared server do not undo each other\'s subscriptions', async (t) => {
  const steps = []
  const gates = {}
  const { url, probe, server } = await start(t, { shared: true }, ({ server }) => {
    server.registerCapabilities({ resources: { subscribe: true } })
    for (const [schema, step] of [[SubscribeRequestSchema, '+'], [UnsubscribeRequestSchema, '-']]) {
      server.setRequestHandler(schema, async ({ params: { uri } }) => {
        steps.push(step + uri)
        if (step + uri in gates) await new Promise((resolve) => { gates[step + uri] = resolve })
        return {}
      })
    }
  })
  const listen = (...resourceSubscriptions) => open(url, modern('subscriptions/listen', { notifications: { resourceSubscriptions } }))
  const first = await listen('a')
  gates['+slow'] = gates['-a'] = undefined
  const opening = listen('a', 'slow')
  await until(() => gates['+slow'])
  first.drop()
  await until(() => server.stats().streams === 1)
  gates['+slow']()
  const second = await opening
  t.strictSame(steps.splice(0), ['+a', '+a', '+slow'], 'one that is still subscribing counts')

  second.drop()
  await until(() => gates['-a'])
  const third = listen('b', 'a')
  await until(() => steps.includes('+b'))
  t.strictSame(steps.splice(0), ['-a', '-slow', '+b'], 'a subscription waits for the unsubscription before it')
  gates['-a']()
  await third
  t.strictSame(steps.splice(0), ['+a'])

  const cut = listen('c', 'slow')
  await until(() => steps.includes('+slow'))
  await probe.servers[0].close()
  await (await cut).ended
  t.match((await cut).last.result, { resultType: 'complete' }, 'a stream ends if its server closes while it opens')
})

t.test('what a shared server does outside of a running call reaches no caller', async (t) => {
  const [one, other] = [await start(t, { shared: true }), await start(t, { shared: true })]
  let resume
  one.probe.run = (_args, _extra, server) => {
    one.late = new Promise((resolve) => { resume = resolve }).then(() => server.listRoots()).catch(({ code }) => code)
    return text('done')
  }
  await one.run({}, { capabilities: CAN_ASK })
  resume()
  t.equal(await one.late, -32601)

  const { server } = one.probe.servers[0]
  other.probe.run = async () => text([server.getClientVersion().name, await server.listRoots().catch(({ code }) => code)])
  t.strictSame((await other.run({}, { capabilities: CAN_ASK })).last.result.content, text('fastify-mcp-era,-32601').content)
})

t.test('with OAuth, the subject owns the server and the held call', async (t) => {
  const verify = (token) => ({ sub: token.split('.')[0], aud: RESOURCE, exp: now() + 600 })
  const auth = oauth({ resource: RESOURCE, issuer: 'https://issuer.example', verify })
  const { ask, probe } = await start(t, { shared: 'owner' }, undefined, { auth })
  const call = async (token, name, params) => (await ask('tools/call', { name, ...params }, { capabilities: CAN_ASK, headers: bearer(token) })).last
  const said = async (...args) => (await call(...args)).result.content[0].text
  probe.run = (_args, { authInfo }) => text(authInfo.token)
  t.strictSame([await said('a.1', 'count'), await said('a.2', 'count'), await said('b.1', 'count'), await said('a.3', 'run')], ['1', '2', '1', 'a.3'])
  const retry = answering(await call('a.1', 'ask'), accept({ name: 'x' }))
  t.equal((await call('b.1', 'ask', retry)).error.code, -32602)
  t.equal((await call('a.2', 'ask', retry)).result.resultType, 'input_required')
})
