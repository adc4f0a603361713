import { McpServer, requireScopes } from '@modelcontextprotocol/server'
import t from 'tap'
import { oauth } from 'fastify-mcp-era/oauth'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { open, send } from '../support/http.js'
import { bearer, METADATA, now, RESOURCE, startIssuer } from '../support/issuer.js'
import { handshake, modern, text } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const issuer = await startIssuer(t)
const as = async (claims) => bearer(await issuer.sign(claims))

function createServer () {
  const server = new McpServer({ name: 'test', version: '1' })
  server.registerTool('whoami', {}, ({ http }) => text(JSON.stringify(http.authInfo)))
  server.registerTool('write', { scopeChallenge: requireScopes('write') }, () => text('written'))
  return server
}

const start = (t, options) => serveLegs(t, sdkServer(createServer, options), { auth: oauth({ resource: RESOURCE, issuer: issuer.url, scopes: ['mcp'] }) })

t.test('a session belongs to the subject, through a new token', async (t) => {
  const { url } = await start(t)
  const session = await shakeHands(url, { headers: await as() })
  const ping = async (claims) => (await send(url, handshake('ping', {}, { headers: { ...session, ...await as(claims) } }))).status
  t.strictSame([await ping({ jti: 'refreshed' }), await ping({ sub: 'user-2' })], [200, 404])
})

t.test('maxPerOwner counts the sessions of a subject', async (t) => {
  const { url } = await start(t, { sessions: { maxPerOwner: 1 } })
  const sessions = []
  for (const sub of ['a', 'b', 'a']) {
    const headers = await as({ sub })
    sessions.push({ ...await shakeHands(url, { headers }), ...headers })
  }
  const pings = await Promise.all(sessions.map((headers) => send(url, handshake('ping', {}, { headers }))))
  t.strictSame(pings.map(({ status }) => status), [404, 200, 200])
})

for (const [era, request] of Object.entries({ modern, handshake })) {
  t.test(`${era}: a tool gets authInfo, and requireScopes gives a challenge with the endpoint's scopes too`, async (t) => {
    const { app, url } = await start(t)
    const session = era === 'handshake' ? await shakeHands(url, { headers: await as() }) : {}
    const call = (name, token) => send(url, request('tools/call', { name }, { headers: { ...session, ...bearer(token) } }))
    const exp = now() + 600
    const token = await issuer.sign({ client_id: 'app', exp })
    t.has(JSON.parse((await call('whoami', token)).last.result.content[0].text), { token, clientId: 'app', scopes: ['mcp'], expiresAt: exp })
    const { status, headers } = await call('write', token)
    t.equal(status, 403)
    for (const part of ['error="insufficient_scope"', 'scope="mcp write"', `resource_metadata="https://api.example${METADATA}/mcp"`]) {
      t.match(headers['www-authenticate'], part)
    }
    t.equal((await call('write', await issuer.sign({ scope: 'mcp write' }))).last.result.content[0].text, 'written')
    t.notOk(JSON.stringify(app.lines).includes(token))
  })

  t.test(`${era}: a standing stream ends with its token`, async (t) => {
    const { url } = await start(t)
    const session = era === 'handshake' ? await shakeHands(url, { headers: await as() }) : {}
    const headers = { ...session, ...await as({ exp: now() + 4 }) }
    const listen = era === 'modern' ? modern('subscriptions/listen', { notifications: { toolsListChanged: true } }, { headers }) : { method: 'GET', headers }
    const stream = await open(url, listen)
    t.equal(stream.status, 200)
    t.equal(await stream.ended, true)
    t.equal((await open(url, listen)).status, 401)
  })
}
