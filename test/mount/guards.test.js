import { sdkServer } from 'fastify-mcp-era/sdk'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import t from 'tap'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { newServer, serve } from '../support/catalog.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { httpError, record } from '../support/hooks.js'
import { open, until } from '../support/http.js'
import { bearer } from '../support/issuer.js'
import { handshake, modern, rpc } from '../support/messages.js'
import { KINDS, newProbe, sdkFactory, shakeHands } from '../support/servers.js'
import { as, auth, names } from './support.js'

const isAdmin = ({ request }) => request.headers['x-role'] === 'admin'
const files = () => newServer()
  .tool('read', { annotations: { readOnlyHint: true } }, () => 'read')
  .tool('write', {}, () => 'written')
  .prompt('hello', {}, () => 'Hello')
  .resource('file://a', {}, () => 'A')

t.test('what is not offered or not visible cannot be used', async (t) => {
  const inner = files()
  const { url } = await serve(t, newServer()
    .mount(inner, { prefix: 'list', tools: ['read', 'absent'], visible: isAdmin })
    .mount(newServer().tool('read', {}, () => ''), { prefix: 'none', visible: () => false })
    .mount(newServer().tool('read', { annotations: { readOnlyHint: true } }, () => 'read').tool('write', {}, () => ''), {
      prefix: 'test', tools: ({ annotations }) => annotations?.readOnlyHint
    }))
  for (const setup of CLIENTS) {
    const admin = await connect(t, setup, url, as({ 'x-role': 'admin' }))
    for (const name of ['list_write', 'test_write', 'list_absent']) await t.rejects(callText(admin, name), /Unknown tool/)
    t.strictSame(names(await admin.listTools()), ['list_read', 'test_read'])
    t.equal((await admin.readResource({ uri: 'file://a' })).contents[0].text, 'A')

    const guest = await connect(t, setup, url)
    t.strictSame(names(await guest.listTools()), ['test_read'])
    await t.rejects(callText(guest, 'list_read'), /Unknown tool/)
    await t.rejects(guest.getPrompt({ name: 'list_hello' }), /Unknown prompt/)
    await t.rejects(guest.readResource({ uri: 'file://a' }), /Resource not found/)
  }
})

t.test('a missing scope is a challenge, whichever server wants it', async (t) => {
  const inner = newServer().tool('drop', { scopes: ['admin'] }, () => 'dropped').resource('db://a', {}, () => 'A')
  const server = newServer({ sessions: {} }).tool('own', {}, () => 'own').mount(inner, { prefix: 'db', scopes: ['db'] })
  const ask = await serve(t, server, { auth: auth() })
  const session = await shakeHands(ask.url, { headers: bearer('ada') })
  for (const request of [modern, (method, params, { headers }) => handshake(method, params, { headers: { ...session, ...headers } })]) {
    const send = (token, method, params) => ask(request(method, params, { headers: bearer(token) }))
    for (const [token, scope] of [['ada', 'db'], ['ada.db', 'admin']]) {
      const { status, headers } = await send(token, 'tools/call', { name: 'db_drop' })
      t.equal(status, 403)
      t.match(headers['www-authenticate'], `scope="${scope}"`)
    }
    t.match((await send('ada.db.admin', 'tools/call', { name: 'db_drop' })).text, 'dropped')
    t.match((await send('ada', 'tools/call', { name: 'own' })).text, '"own"')
    t.match((await send('ada', 'tools/call', { name: 'other' })).text, 'Unknown tool')
    t.equal((await send('ada', 'resources/read', { uri: 'db://a' })).status, 403)
    t.strictSame((await send('ada', 'resources/list')).last.result.resources, [])
    t.equal((await send('ada.db', 'resources/list')).last.result.resources.length, 1)
  }
})

t.test('an SDK server\'s own challenge reaches the client', async (t) => {
  const scopeChallenge = ({ authInfo }) => authInfo.scopes.includes('admin') ? undefined : { scopes: ['admin'] }
  const inner = sdkServer(sdkFactory(newProbe(), (server) => server.registerTool('drop', { scopeChallenge }, () => ({ content: [] }))))
  const ask = await serve(t, newServer({ sessions: {} }).mount(inner), { auth: auth() })
  const session = await shakeHands(ask.url, { headers: bearer('ada') })
  for (const request of [modern('tools/call', { name: 'drop' }, { headers: bearer('ada') }), handshake('tools/call', { name: 'drop' }, { headers: session })]) {
    const { status, headers } = await ask(request)
    t.equal(status, 403)
    t.match(headers['www-authenticate'], 'scope="admin"')
  }
  t.strictSame((await ask.result(modern('tools/call', { name: 'drop' }, { headers: bearer('ada.admin') }))).content, [])
})

t.test('a tool that was hidden while the user thought does not run', async (t) => {
  const ask = await serve(t, newServer().mount(files(), { visible: isAdmin, confirm: 'Sure?' }))
  const first = await ask(modern('tools/call', { name: 'write' }, { headers: { 'x-role': 'admin' }, capabilities: CAN_ASK }))
  const retry = await ask(modern('tools/call', { name: 'write', ...answering(first.last, accept({})) }, { capabilities: CAN_ASK }))
  t.equal(retry.last.result.content[0].text, 'Not run: the tool is gone.')
})

t.test('the mounted server\'s hooks see each call once, and its middleware runs', async (t) => {
  const probe = newProbe()
  const inner = KINDS.typed(probe).tool('noted', { config: { cost: 2 } }, () => 'noted')
  const seen = record(inner)
  inner.addHook('preCall', ({ params: { arguments: args } }) => {
    if (args?.a === 429) throw httpError(429, { 'retry-after': '1' })
    if (args?.a === 0) throw new JsonRpcError(4000, 'No zero.')
  })
  inner.use(async (call, next) => {
    if (call.name === 'header') throw httpError(401, {}, 'secret')
    return call.name === 'add' ? next({ ...call.params, arguments: { a: 5, b: 5 } }) : next()
  })
  const ask = await serve(t, newServer().mount(inner, { prefix: 'in' }))
  const call = (name, args) => modern('tools/call', { name, arguments: args })
  t.equal((await ask.result(call('in_add', { a: 1, b: 1 }))).content[0].text, '10')
  t.equal((await ask(call('in_add', { a: 429 }))).status, 429)
  t.equal((await ask(call('in_add', { a: 0 }))).last.error.code, 4000)
  t.strictSame((await ask(call('in_header'))).last.error, { code: -32603, message: 'Internal error.' })
  await ask(call('in_noted'))
  const waiting = await open(ask.url, modern('tools/call', { name: 'in_wait', _meta: { progressToken: 1 } }))
  await until(() => probe.waiting)
  t.equal(inner.stats().calls, 1)
  waiting.drop()
  t.strictSame(await seen.ended(6), ['add ok', 'add refused', 'add refused', 'header error', 'noted ok', 'wait cancelled'])
  t.strictSame(seen.before[4].config, { cost: 2 })
})

t.test('a caller whom the mounted server\'s hook refuses sees none of its lists', async (t) => {
  const inner = files().addHook('preCall', (call) => { if (!isAdmin(call)) throw httpError(403) })
  const ask = await serve(t, newServer({ ttlMs: 1000 }).mount(inner))
  t.match(await ask.result(modern('tools/list')), { tools: { length: 0 }, ttlMs: 0 })
  t.strictSame((await ask.result(modern('resources/list'))).resources, [])
  t.strictSame(names(await ask.result(modern('tools/list', {}, { headers: { 'x-role': 'admin' } }))), ['read', 'write'])
})

t.test('a call whose client leaves during a hook does not run', async (t) => {
  let runs = 0
  const inner = newServer().tool('go', {}, () => String(++runs))
  const seen = record(inner)
  inner.addHook('preCall', ({ signal }) => until(() => signal.aborted))
  const ask = await serve(t, newServer({ sessions: {} }).mount(inner))
  const headers = await shakeHands(ask.url)
  const calling = ask({ headers, body: rpc('tools/call', { name: 'go' }) })
  await until(() => seen.before.length)
  await ask({ headers, body: { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 7 } } })
  await calling
  t.strictSame([await seen.ended(), runs], [['go cancelled'], 0])
})

t.test('headers that repeat arguments are checked', async (t) => {
  const inner = KINDS.typed(newProbe()).use(async (call, next) => {
    const result = await next()
    result.tools?.push({ name: 'odd', inputSchema: { items: { 'x-mcp-header': 'A' } } }, { title: 'No name' })
    return result
  })
  const ask = await serve(t, newServer().mount(inner, { prefix: 'in' }))
  const params = { name: 'in_regional', arguments: { region: 'north' } }
  t.equal((await ask(modern('tools/call', params, { headers: { 'mcp-param-region': 'south' } }))).status, 400)
  t.match((await ask(modern('tools/call', { name: 'in_odd' }))).text, /Unknown tool: ."odd/)
})
