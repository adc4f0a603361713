import t from 'tap'
import { oauth } from 'fastify-mcp-era/oauth'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { completing, loggedErrors, newServer, promptRef, resourceRef, serve } from '../support/catalog.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { refused } from '../support/endpoint.js'
import { record } from '../support/hooks.js'
import { start, until } from '../support/http.js'
import { bearer, METADATA, now, RESOURCE } from '../support/issuer.js'
import { handshake, modern, notification, rpc } from '../support/messages.js'
import { shakeHands } from '../support/servers.js'

const ok = () => 'ok'
const ERAS = [modern, handshake]
/** A token is its scopes, joined by `+`. */
const verify = (token) => ({ sub: 'user', aud: RESOURCE, exp: now() + 600, scope: token.split('+') })
const guarded = () => ({ auth: oauth({ resource: RESOURCE, issuer: 'http://127.0.0.1', scopes: ['mcp'], verify }) })
const as = (token) => ({ headers: bearer(token) })
const challengeFor = (scope) => `Bearer error="insufficient_scope", scope="${scope}", resource_metadata="https://api.example${METADATA}/mcp"`
const call = (name, id) => rpc('tools/call', { name }, id)

const USES = [
  ['tools/call', { name: 'a' }],
  ['prompts/get', { name: 'a' }],
  ['resources/read', { uri: 'a://fixed' }],
  ['resources/read', { uri: 'a://item/1' }],
  ['completion/complete', completing(promptRef('a'))],
  ['completion/complete', completing(resourceRef('a://item/{id}'))]
]
const SUBSCRIBE = ['resources/subscribe', { uri: 'a://item/1' }]

function withEntries (access, options, handler = ok) {
  const input = { type: 'object', properties: { id: { type: 'string', 'x-mcp-header': 'Id' } } }
  const complete = { id: () => [handler()] }
  const server = newServer(options).tool('other', {}, handler).resource('a://other', {}, ok).prompt('other', { input, complete }, ok)
  if (access === undefined) return server
  return server.tool('a', { input, ...access }, handler).prompt('a', { input, complete, ...access }, handler)
    .resource('a://fixed', access, handler).resource('a://item/{id}', { complete, list: () => [{ uri: 'a://item/1' }], ...access }, handler)
}

t.test('a hidden name answers byte for byte as an unknown one', async (t) => {
  const unknown = await serve(t, withEntries(), guarded())
  const wrong = [
    ['tools/call', { name: 'a', arguments: { id: 'with no header' } }], ['tools/call', { name: 'a', arguments: 1 }],
    ['prompts/get', { name: 'a', arguments: { id: 1 } }], ['resources/read', { uri: 'a://item/%ff' }], ['completion/complete', { ref: promptRef('a') }]
  ]
  const seen = ({ status, headers: { date, ...headers }, text }) => ({ status, headers, text })
  for (const visible of [() => false, async () => 'yes', () => { throw new JsonRpcError(1, 'Broken') }]) {
    const hidden = await serve(t, withEntries({ visible, scopes: ['write'] }), guarded())
    for (const era of ERAS) {
      for (const [method, params] of [...USES, SUBSCRIBE, ...wrong]) {
        const request = era(method, params, as('mcp'))
        t.strictSame(seen(await hidden(request)), seen(await unknown(request)), `${era.name} ${method}`)
      }
    }
    t.strictSame(loggedErrors(hidden.app).includes('Broken'), String(visible).includes('Broken'))
  }
})

t.test('a hidden resource does not give way to a template', async (t) => {
  const visible = async ({ request }) => request.mcpAuth.scopes.includes('admin')
  const ask = await serve(t, newServer().resource('a://1', { visible }, () => 'fixed').resource('a://{id}', { scopes: ['read'] }, () => 'template'), guarded())
  const read = (token) => ask(modern('resources/read', { uri: 'a://1' }, as(token)))
  t.equal((await read('mcp+admin')).last.result.contents[0].text, 'fixed')
  for (const token of ['mcp', 'mcp+read']) t.match((await read(token)).last.error, { message: 'Resource not found' })
})

t.test('a missing scope is challenged, and runs nothing', async (t) => {
  let runs = 0
  const server = withEntries({ scopes: ['read', 'write'] }, { cacheScope: 'public' }, () => String(++runs))
  const ask = await serve(t, server, guarded())
  const withoutAuth = await serve(t, server)
  for (const era of ERAS) {
    for (const [method, params] of [...USES, SUBSCRIBE]) {
      const answer = await ask(era(method, params, as('mcp+read')))
      refused(t, answer, 403, -32600, /needs the scopes: read, write\.$/)
      t.strictSame([answer.headers['www-authenticate'], answer.last.id], [challengeFor('mcp read write'), 7])
      refused(t, await withoutAuth(era(method, params)), 403, -32600, 'no "auth" option')
    }
  }
  t.strictSame(runs, 0)
  for (const era of ERAS) for (const [method, params] of USES) await ask(era(method, params, as('mcp+read+write')))
  t.strictSame(runs, USES.length * 2)

  const uris = async (token) => (await ask.result(modern('resources/list', {}, as(token)))).resources.map(({ uri }) => uri)
  t.strictSame([await uris('mcp'), await uris('mcp+read+write')], [['a://other', 'a://fixed'], ['a://other', 'a://fixed', 'a://item/1']])
  const cacheScope = async (uri) => (await ask.result(modern('resources/read', { uri }, as('mcp+read+write')))).cacheScope
  t.strictSame([await cacheScope('a://fixed'), await cacheScope('a://other')], ['private', 'public'])
})

t.test('a batch gets one challenge, after preCall and before any member runs', async (t) => {
  const ran = []
  const server = newServer()
  for (const name of ['mcp', 'read', 'write', 'banned']) server.tool(name, { scopes: [name] }, () => String(ran.push(name)))
  server.addHook('preCall', ({ name }) => { if (name === 'banned') throw new JsonRpcError(4001, 'No') })
  const seen = record(server)
  const ask = await serve(t, server, guarded())
  const body = [...['mcp', 'banned', 'read', 'write'].map(call), notification('notifications/initialized'), rpc('ping')]
  const answer = await ask({ ...as('mcp+read'), body })
  t.strictSame([answer.status, answer.headers['www-authenticate'], ran], [403, challengeFor('mcp read write'), []])
  t.strictSame(await seen.ended(5), ['banned', 'mcp', 'read', 'write', 'ping'].map((name) => `${name} refused`))
  t.strictSame([(await ask({ ...as('mcp+read+write'), body })).messages.length, ran], [5, ['mcp', 'read', 'write']])
})

t.test('an entry that appears after the check of scopes is still guarded', async (t) => {
  const server = newServer().tool('other', { scopes: ['mcp'] }, ok)
  server.use((_call, next) => {
    server.tool('a', { scopes: ['write'] }, () => t.fail())
    return next()
  })
  const ask = await serve(t, server, guarded())
  refused(t, await ask(modern('tools/call', { name: 'a' }, as('mcp'))), 403, -32600, 'needs the scopes: write')
})

t.test('nothing runs for a client that left while visible was waiting', async (t) => {
  for (const scopes of [undefined, ['write']]) {
    let answer
    let runs = 0
    const server = withEntries({ scopes, visible: () => new Promise((resolve) => { answer = resolve }) }, {}, () => String(++runs))
    const seen = record(server)
    const ask = await serve(t, server)
    const { drop } = start(ask.url, modern('tools/call', { name: 'a' }))
    await until(() => answer)
    drop()
    t.strictSame(await seen.ended(), ['a cancelled'])
    answer(true)
    t.strictSame((await ask.result(modern('tools/call', { name: 'other' }))).content[0].text, '1')
  }
})

for (const setup of CLIENTS) {
  t.test(`${setup.name}: the client asks its user for the missing scope`, async (t) => {
    const ask = await serve(t, withEntries({ scopes: ['write'] }), guarded())
    const { origin } = new URL(ask.url)
    let token = 'mcp'
    let visit
    const authProvider = {
      redirectUrl: `${origin}/callback`,
      clientMetadata: { redirect_uris: [`${origin}/callback`] },
      clientInformation: () => ({ client_id: 'app', issuer: origin }),
      tokens: () => ({ access_token: token, token_type: 'Bearer', issuer: origin }),
      saveCodeVerifier () {},
      validateResourceURL: async () => new URL(RESOURCE),
      redirectToAuthorization (url) { visit = url }
    }
    // Discovery is answered here, so that only the endpoint is reached.
    const issuer = origin
    const discovery = { resource: RESOURCE, authorization_servers: [issuer], issuer, authorization_endpoint: `${issuer}/authorize`, token_endpoint: `${issuer}/token`, response_types_supported: ['code'], code_challenge_methods_supported: ['S256'] }
    const client = await connect(t, setup, ask.url, { authProvider, fetch: async (url, init) => String(url) === ask.url ? fetch(url, init) : Response.json(discovery) })
    await t.rejects(callText(client, 'a'), /Unauthorized/)
    t.strictSame(visit.searchParams.get('scope'), 'mcp write')
    token = 'mcp+write'
    t.strictSame(await callText(client, 'a'), 'ok')
  })
}

t.test('hooks see the config, even of an entry that its call removes', async (t) => {
  const config = { cost: 3 }
  const server = withEntries({ config }).tool('once', { config }, () => String(server.removeTool('once')))
  const seen = record(server)
  const ask = await serve(t, server)
  const having = [...USES, ['tools/call', { name: 'once' }]]
  for (const [method, params] of [...having, ['tools/call', { name: 'other' }], ['tools/call'], ['ping', { name: 'a' }]]) await ask(handshake(method, params))
  await seen.ended(having.length + 3)
  for (const calls of [seen.before, seen.after]) t.strictSame(calls.map((call) => call.config), [...having.map(() => config), undefined, undefined, undefined])
})

t.test('a session can subscribe only to what a read would reach', async (t) => {
  const server = newServer({ sessions: {} }).resource('a://open', {}, ok).resource('a://hidden', { visible: async () => false }, ok)
    .resource('a://guarded', { scopes: ['mcp'] }, ok).resource('a://null', {}, () => null)
  const ask = await serve(t, server, guarded())
  const headers = await shakeHands(ask.url, as('mcp'))
  const uris = ['a://open', 'a://hidden', 'a://unknown', 'a://guarded?view', `a://${'long'.repeat(5000)}`, 'a://null']
  const subscribed = () => Promise.all(uris.map(async (uri) =>
    'result' in (await ask(handshake('resources/subscribe', { uri }, { headers }))).last))
  t.strictSame(await subscribed(), [true, false, false, false, false, false])
  server.method('resources/read', { era: 'handshake' }, () => ({ contents: [] }))
  t.strictSame(await subscribed(), [true, false, true, true, false, false])
})

t.test('visible is asked once for each request, however many entries it guards', async (t) => {
  const asked = []
  const [outer, inner] = ['outer', 'inner'].map((name) => async () => asked.push(name) > 0)
  const ask = await serve(t, withEntries({ visible: outer, scopes: ['mcp'] }).resource('a://item/secret', { visible: inner }, ok), guarded())
  for (const era of ERAS) {
    for (const [method, params] of [...USES, ['tools/list']]) {
      t.ok(await ask.result(era(method, params, as('mcp'))))
      t.strictSame(asked.splice(0), ['outer'], method)
    }
    for (const request of [era('resources/read', { uri: 'a://item/%73ecret' }, as('mcp')), era('resources/list', {}, as('mcp'))]) {
      t.ok(await ask.result(request))
      t.strictSame(asked.splice(0), ['outer', 'inner'])
    }
  }
})

t.test('nothing runs for a client that left while a middleware led it to a guarded tool', async (t) => {
  let answer
  let runs = 0
  const server = withEntries({ visible: () => new Promise((resolve) => { answer = resolve }) }, {}, () => String(++runs))
  server.use((call, next) => next(call.name === 'alias' ? { name: 'a' } : undefined))
  const seen = record(server)
  const ask = await serve(t, server)
  const { drop } = start(ask.url, modern('tools/call', { name: 'alias' }))
  await until(() => answer)
  drop()
  t.strictSame(await seen.ended(), ['alias cancelled'])
  answer(true)
  t.strictSame((await ask.result(modern('tools/call', { name: 'other' }))).content[0].text, '1')
})
