import { ProtocolError } from '@modelcontextprotocol/server'
import t from 'tap'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { inject, refused } from '../support/endpoint.js'
import { checkEveryLeg } from '../support/eras.js'
import { httpError, record } from '../support/hooks.js'
import { send, start, until } from '../support/http.js'
import { initialize, LATEST_HANDSHAKE, modern, MODERN, notification, rpc, text, VERSION } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

checkEveryLeg(t, {
  'a hook sees the call, and its log line holds no secret': async (t, begin) => {
    const { app, url, server, call, request, era, session } = await begin()
    const seen = record(server)
    server.addHook('onCallEnd', (call) => {
      call.log.info({ call })
      call.log.info(call)
    })
    await send(url, call('add', { a: 1, b: 2 }, { headers: { authorization: 'Bearer secret' } }))
    await send(url, request('resources/read', { uri: 'test://refused', name: 'add' }, { headers: { 'mcp-name': 'test://refused' } }))
    const [first, second] = seen.before
    const sessionId = session['mcp-session-id']
    t.strictSame(
      [first.era, first.revision, first.method, first.name, first.params.arguments, first.sessionId, first.client, first.request.url],
      [era, era === 'modern' ? MODERN : LATEST_HANDSHAKE, 'tools/call', 'add', { a: 1, b: 2 }, sessionId, sessionId && { name: 'test', version: '1' }, '/mcp'])
    t.strictSame(second.name, 'test://refused', 'a stray name does not stand in for the URI')
    t.strictSame(app.lines.find((line) => line.call).call.name, 'add')
    t.notMatch(JSON.stringify(app.lines), 'secret')
  },

  'a throw refuses the call': async (t, begin) => {
    const { url, server, call, probe } = await begin()
    const seen = record(server)
    probe.run = () => t.fail('the tool ran')
    let error
    server.addHook('preCall', async () => {}).addHook('preCall', () => { throw error })
    const cases = [
      [httpError(401, { 'www-authenticate': 'Bearer' }), 401, -32600, 'No.'],
      [httpError(403, undefined, ''), 403, -32600, 'The call was refused.'],
      [httpError(429, { 'retry-after': 3 }), 429, -32600, 'No.'],
      [httpError(500, undefined, 'secret'), 200, -32603, 'Internal error.'],
      [Object.assign(new Error('Shown'), { expose: true }), 200, -32603, 'Shown'],
      [new JsonRpcError(4001, 'Ours'), 200, 4001, 'Ours'],
      [new ProtocolError(4002, 'Theirs'), 200, 4002, 'Theirs'],
      [null, 200, -32603, 'Internal error.']
    ]
    for (const [index, [thrown, ...expected]] of cases.entries()) {
      error = thrown
      const response = await send(url, call('run'))
      refused(t, response, ...expected)
      for (const [name, value] of Object.entries(error?.headers ?? {})) t.strictSame(response.headers[name], String(value))
      t.strictSame(await seen.ended(index + 1), Array(index + 1).fill('run refused'))
      t.equal(seen.after[index].error, error)
    }
    error = httpError(429, { 'x-tool': 'a\nb' })
    refused(t, await send(url, call('run')), 500, -32603, 'Internal error.')
  },

  'hooks that throw, reject or hang harm no other call': async (t, begin) => {
    const { app, url, server, call, probe } = await begin()
    let letPass
    server.addHook('onCallEnd', () => { throw new Error('thrown') })
      .addHook('onCallEnd', () => Promise.reject(new Error('rejected')))
      .addHook('onCallEnd', () => new Promise(() => {}))
      .addHook('preCall', ({ name }) => name === 'run' && new Promise((resolve) => { letPass = resolve }))
    const seen = record(server)
    probe.run = () => t.fail('the tool ran')
    const hanging = start(url, call('run'))
    await until(() => letPass)
    t.strictSame((await send(url, call('add', { a: 1, b: 2 }))).last.result.content, text(3).content)
    t.strictSame(app.lines.filter(({ msg }) => msg === 'MCP hook failed').map(({ err }) => err.message), ['thrown', 'rejected'])
    hanging.drop()
    await seen.ended(2)
    letPass()
    await send(url, call('add', { a: 1, b: 2 }))
    t.strictSame(await seen.ended(3), ['add ok', 'run cancelled', 'add ok'])
  }
})

for (const [kind, create] of Object.entries(KINDS)) {
  t.test(`${kind}: each member of a batch passes the hook`, async (t) => {
    const probe = newProbe()
    const server = create(probe)
    const { app, url } = await serveLegs(t, server)
    const id = (await send(url, { body: initialize('2025-03-26') })).headers['mcp-session-id']
    const seen = record(server)
    server.addHook('preCall', async ({ name }) => {
      if (name === 'fail') throw new JsonRpcError(4001, 'No.')
      if (name === 'wait') throw httpError(403, { 'x-why': 'wait' })
    })
    let runs = 0
    probe.run = () => text(++runs)
    const post = (body) => send(url, { headers: { 'mcp-session-id': id }, body })
    const batch = (...names) => post(names.map((name) => rpc('tools/call', { name }, name)))

    const mixed = await batch('fail', 'run')
    t.strictSame(mixed.messages.map(({ id, error }) => [id, error?.code]), [['fail', 4001], ['run', undefined]])
    t.strictSame(await seen.ended(2), ['fail refused', 'run ok'])
    for (const names of [['wait'], ['run', 'wait'], ['fail', 'run', 'wait']]) {
      seen.after.length = 0
      const { status, headers } = await batch(...names)
      t.strictSame([status, headers['x-why']], [403, 'wait'])
      t.strictSame(await seen.ended(names.length), names.map((name) => `${name} refused`))
    }
    t.strictSame(seen.before[0].revision, '2025-03-26')

    seen.after.length = 0
    await post(notification('tools/call', { name: 'run' }))
    await post([notification('notifications/initialized'), rpc('ping')])
    t.strictSame(seen.before.at(-1).params, {})
    await inject(app, { method: 'DELETE', headers: { 'mcp-session-id': id }, body: rpc('tools/call', { name: 'run' }) })
    t.strictSame([runs, await seen.ended()], [1, ['ping ok']], 'what is no call runs no tool and no hook')
  })

  t.test(`${kind}: initialize, listen and a retry pass the hook`, async (t) => {
    const server = create(newProbe())
    const seen = record(server)
    server.addHook('preCall', ({ name, params }) => {
      if (name === undefined || params.inputResponses) throw httpError(403)
    })
    const { url } = await serveLegs(t, server)
    const clientInfo = { name: 'modern', version: '2' }
    const ask = (more) => modern('tools/call', { name: 'ask', _meta: { 'io.modelcontextprotocol/clientInfo': clientInfo }, ...more }, { capabilities: { elicitation: {} } })
    const requests = [
      { headers: { [VERSION]: undefined }, body: initialize() },
      modern('subscriptions/listen', { notifications: { toolsListChanged: true } }),
      ask(),
      ask({ inputResponses: { name: { action: 'accept', content: { name: 'a' } } } })
    ]
    const statuses = []
    for (const request of requests) statuses.push((await send(url, request)).status)
    t.strictSame(statuses, [403, 403, 200, 403])
    t.strictSame(await seen.ended(4), ['initialize refused', 'subscriptions/listen refused', 'ask input-required', 'ask refused'])
    t.strictSame(seen.after.map(({ client }) => client?.name), ['test', undefined, 'modern', 'modern'])
    t.strictSame(seen.sessions, [])
  })
}

t.test('addHook names the hooks that exist', async (t) => {
  const server = KINDS.typed(newProbe())
  t.throws(() => server.addHook('toString', () => {}), /preCall, onCallEnd, onSessionStart, onSessionEnd/)
  t.throws(() => server.addHook('preCall'), /a name and a function/)
})
