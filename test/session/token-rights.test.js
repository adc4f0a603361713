// Tokens of one owner that have different rights, on one session.
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send, until } from '../support/http.js'
import { rpc, text } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const SCOPED = {
  authInfo: ({ headers }) => ({ token: 't', clientId: 'c', scopes: headers['x-scopes'].split(' ') }),
  sessions: { owner: () => 'a' }
}

/** `as(scopes)` gives the headers of the session, with a token that has those scopes. */
async function serve (t, extend) {
  const probe = newProbe()
  const server = sdkServer(sdkFactory(probe, extend), SCOPED)
  const { url } = await serveLegs(t, server)
  const session = await shakeHands(url, { headers: { 'x-scopes': 'read admin' } })
  return { server, url, probe, as: (scopes) => ({ ...session, 'x-scopes': scopes }) }
}

t.test('a narrower token cannot delete a session whose server was made for a wider one', async (t) => {
  const { url, as } = await serve(t, (_mcp, { authInfo }) => authInfo.scopes)
  t.strictSame((await send(url, { method: 'DELETE', headers: as('read') })).status, 404)
  t.strictSame((await send(url, { method: 'DELETE', headers: as('read admin') })).status, 200)
})

t.test('a narrower token cannot stop a wider one\'s call by deleting the session', async (t) => {
  const { url, as, probe } = await serve(t)
  const calling = send(url, { headers: as('read admin'), body: rpc('tools/call', { name: 'wait', arguments: {} }) })
  await until(() => probe.waiting)
  t.strictSame((await send(url, { method: 'DELETE', headers: as('read') })).status, 404)
  probe.release()
  t.strictSame((await calling).last.result, text('released'))
  t.strictSame((await send(url, { method: 'DELETE', headers: as('read') })).status, 200)
})
