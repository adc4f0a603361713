import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { open, send, sleep, until } from '../support/http.js'
import { handshake, initialize, modern, notification, rpc, text, VERSION } from '../support/messages.js'
import { eventIds, resume } from '../support/redis.js'
import { serveLegs, shakeHands } from '../support/servers.js'
import { allowInvalidMessages } from '../support/specification.js'

const LOG_LEVEL = 'io.modelcontextprotocol/logLevel'
const info = { name: 'test', version: '1' }

async function start (t, options, handler = () => text('ok')) {
  const server = typedServer(info, options).tool('run', {}, handler)
    .tool('log', {}, async (_args, { sendLog }) => {
      for (const level of ['debug', 'warning', 'alert']) await sendLog(level, level === 'alert' ? undefined : { level })
      return text('logged')
    })
  return { server, ...await serveLegs(t, server) }
}

function addResources (server) {
  server.resource('note://{id}', { name: 'note' }, ({ id }) => id)
  server.resource('secret://{id}', { name: 'secret', visible: ({ request }) => request.headers['x-role'] === 'admin' }, ({ id }) => id)
}

const levelsIn = ({ messages }) => messages.slice(0, -1).map(({ params }) => params.level)
const methodsIn = ({ messages }) => messages.map(({ method, params }) => [method.slice('notifications/'.length), params?.uri].join(' ').trim())

t.test('what is declared follows from what is used', async (t) => {
  const declared = async (options, extend) => {
    const { server, url } = await start(t, options)
    extend?.(server)
    return Promise.all([{ body: initialize() }, modern('server/discover')].map(async (request) => (await send(url, request)).last.result.capabilities))
  }
  const announcing = { logging: {}, tools: { listChanged: true } }
  t.strictSame(await declared({}), [{ tools: {} }, { logging: {}, tools: {} }])
  t.strictSame(await declared({ sessions: {} }), [announcing, announcing])
  const [handshake, modernEra] = await declared({}, addResources)
  t.strictSame([handshake.resources, modernEra.resources], [{}, { listChanged: true, subscribe: true }])
  t.strictSame((await declared({ sessions: {}, capabilities: { tools: { listChanged: false } } }))[0].tools, { listChanged: false })
})

t.test('a session knows its client, and answers a quick call with JSON', async (t) => {
  const { url } = await start(t, { sessions: {} }, async (_args, { revision, clientCapabilities }) => text(JSON.stringify([revision, clientCapabilities])))
  const begun = await send(url, { body: initialize('2025-06-18', { roots: {} }) })
  const answer = await send(url, { headers: { 'mcp-session-id': begun.headers['mcp-session-id'] }, body: rpc('tools/call', { name: 'run' }) })
  t.match(answer.headers['content-type'], 'application/json')
  t.strictSame(JSON.parse(answer.last.result.content[0].text), ['2025-06-18', { roots: {} }])
  t.equal((await send(url, handshake('tools/list'))).status, 400, 'with no session id')
})

t.test('a cancellation aborts the signal, and a disconnect does not', async (t) => {
  const signals = []
  let release
  const { url } = await start(t, { sessions: {} }, async (_args, { signal }) => {
    signals.push(signal)
    await new Promise((resolve) => { release = resolve })
    return text('late')
  })
  const headers = await shakeHands(url)
  const cancelled = await open(url, { headers, body: rpc('tools/call', { name: 'run' }, 1) })
  await send(url, { headers, body: notification('notifications/cancelled', { requestId: 1 }) })
  await cancelled.ended
  const dropped = await open(url, { headers, body: rpc('tools/call', { name: 'run' }, 2) })
  const eventId = await until(() => eventIds(dropped)[0])
  dropped.drop()
  await dropped.ended
  release()
  const resumed = await resume(url, headers, eventId)
  await resumed.ended
  t.strictSame([cancelled.messages, resumed.messages], [[], [{ jsonrpc: '2.0', id: 2, result: text('late') }]])
  t.strictSame(signals.map(({ aborted }) => aborted), [true, false])
})

t.test('log messages follow the level that the client has set', async (t) => {
  const { url } = await start(t, { sessions: {} })
  const headers = await shakeHands(url)
  const post = (method, params) => send(url, { headers, body: rpc(method, params) })
  const all = await post('tools/call', { name: 'log' })
  t.strictSame(all.messages.slice(0, 3).map(({ params }) => params.data), [{ level: 'debug' }, { level: 'warning' }, null])
  t.strictSame((await post('logging/setLevel', { level: 'warning' })).last.result, {})
  t.match((await post('logging/setLevel', { level: 'loud' })).last.error, { code: -32602, message: 'must be one of debug' })
  t.strictSame(levelsIn(await post('tools/call', { name: 'log' })), ['warning', 'alert'])

  const modernAt = (level) => send(url, modern('tools/call', { name: 'log', _meta: { [LOG_LEVEL]: level } }))
  t.strictSame([levelsIn(await modernAt('error')), levelsIn(await modernAt(undefined))], [['alert'], []])
  t.equal((await modernAt('loud')).last.error.code, -32602)

  const plain = await start(t, {})
  t.strictSame(levelsIn(await send(plain.url, handshake('tools/call', { name: 'log' }))), [])
  t.equal((await send(plain.url, handshake('logging/setLevel', { level: 'info' }))).last.error.code, -32601)
})

t.test('changes reach both eras, and only those who may see them', async (t) => {
  const { server, url } = await start(t, { sessions: {} })
  addResources(server)
  const streams = []
  for (const role of ['admin', 'guest']) {
    const headers = await shakeHands(url, { headers: { 'x-role': role } })
    const post = async (method, uri) => (await send(url, { headers, body: rpc(method, { uri }) })).last
    for (const uri of ['note://1', 'note://2']) t.strictSame((await post('resources/subscribe', uri)).result, {})
    await post('resources/unsubscribe', 'note://2')
    const { error } = await post('resources/subscribe', 'secret://1')
    if (role === 'guest') t.equal(JSON.stringify(error).replaceAll('secret', 'absent'), JSON.stringify((await post('resources/subscribe', 'absent://1')).error))
    t.equal((await post('resources/subscribe', 1)).error.code, -32602)
    const notifications = { toolsListChanged: true, resourceSubscriptions: ['note://1', 'secret://1', 'absent://1'] }
    const listening = await open(url, modern('subscriptions/listen', { notifications }, { headers: { 'x-role': role } }))
    t.strictSame((await until(() => listening.last)).params.notifications.resourceSubscriptions, role === 'admin' ? ['note://1', 'secret://1'] : ['note://1'])
    streams.push(await open(url, { method: 'GET', headers }), listening)
  }
  for (const uri of ['note://2', 'secret://1', 'note://1']) server.notify.resourceUpdated(uri)
  server.tool('new', {}, () => 'new')
  await until(() => streams.every(({ last }) => last?.method.includes('tools')))
  const seen = ['resources/updated secret://1', 'resources/updated note://1', 'tools/list_changed']
  const acknowledged = 'subscriptions/acknowledged'
  t.strictSame(streams.map(methodsIn), [seen, [acknowledged, ...seen], seen.slice(1), [acknowledged, ...seen.slice(1)]])
})

t.test('listening needs no sessions, and a method of that name takes its place', async (t) => {
  allowInvalidMessages(t)
  const { server, url } = await start(t, {})
  const request = modern('subscriptions/listen', { notifications: { toolsListChanged: true } })
  const listening = await open(url, request)
  await until(() => listening.last)
  server.removeTool('log')
  await until(() => listening.messages.length === 2)
  t.equal(listening.last.method, 'notifications/tools/list_changed')
  server.method('subscriptions/listen', {}, () => ({ own: true }))
  t.equal((await send(url, request)).last.result.own, true)
})

t.test('a batch on a session is answered as a whole', async (t) => {
  const { url } = await start(t, { sessions: {} }, async ({ ms }) => text(await sleep(ms, ms)))
  const headers = { ...await shakeHands(url), [VERSION]: '2025-03-26' }
  const { messages } = await send(url, { headers, body: [20, 0].map((ms) => rpc('tools/call', { name: 'run', arguments: { ms } }, ms)) })
  t.strictSame(messages.map(({ id }) => id), [0, 20])
})

t.test('a hidden name is answered as an unknown one, however long visible takes', async (t) => {
  const { server, url } = await start(t, { sessions: {} })
  const visible = ({ request }) => sleep(5, request.headers['x-role'] === 'admin')
  server.tool('secret', { visible }, () => sleep(5, 'ran')).prompt('secret', { visible, complete: {} }, () => '').resource('secret://1', { visible }, () => '')
  const headers = await shakeHands(url)
  for (const request of [
    (name) => rpc('tools/call', { name }),
    (name) => rpc('prompts/get', { name }),
    (name) => rpc('completion/complete', { ref: { type: 'ref/prompt', name }, argument: { name: 'a', value: '' } }),
    (name) => rpc('resources/read', { uri: `${name}://1` }),
    (name) => rpc('resources/subscribe', { uri: `${name}://1` })
  ]) {
    const answerTo = async (name) => {
      const answer = await send(url, { headers, body: request(name) })
      return [answer.status, { ...answer.headers, date: '' }, answer.text.replaceAll(name, '')]
    }
    t.strictSame(await answerTo('secret'), await answerTo('absent'))
  }
  const shown = await send(url, { headers: { ...headers, 'x-role': 'admin' }, body: rpc('tools/call', { name: 'secret' }) })
  t.ok(eventIds(shown).length > 0, 'a slow handler behind it can still be resumed')
})

t.test('visible runs once for all URIs of a listen request, and once for a page', async (t) => {
  const { server, url } = await start(t, {})
  let runs = 0
  const visible = async () => ++runs > 0
  server.resource('note://{id}', { visible, list: () => [] }, () => '').resource('note://all', { visible }, () => '')
  const listening = await open(url, modern('subscriptions/listen', { notifications: { resourceSubscriptions: ['note://1', 'note://2'] } }))
  await until(() => listening.last)
  await send(url, modern('resources/list'))
  t.equal(runs, 2)
})

t.test('a loop of progress whose reader has left lets the event loop turn', async (t) => {
  let turned
  const { url } = await start(t, { sessions: {} }, async (_args, { progress, request }) => {
    await progress(0)
    await until(() => request.socket.closed)
    let hasTurned = false
    setImmediate(() => { hasTurned = true })
    for (const step of [1, 2]) await progress(step)
    turned = { hasTurned }
    return ''
  })
  const dropped = await open(url, { headers: await shakeHands(url), body: rpc('tools/call', { name: 'run', _meta: { progressToken: 1 } }) })
  dropped.drop()
  t.strictSame(await until(() => turned), { hasTurned: true })
})

t.test('an initialize with no revision, and arguments that are no object, get -32602', async (t) => {
  const { url } = await start(t, { sessions: {} })
  t.match((await send(url, handshake('initialize', {}))).last.error, { code: -32602, message: 'protocolVersion must be string' })
  t.match((await send(url, modern('tools/call', { name: 'run', arguments: [] }))).last.error, { code: -32602, message: 'arguments must be object' })
})

t.test('a session has no more methods than those that change its state', async (t) => {
  const { url } = await start(t, { sessions: {} })
  t.equal((await send(url, { headers: await shakeHands(url), body: rpc('roots/list') })).last.error.code, -32601)
})
