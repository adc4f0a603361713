import t from 'tap'
import { sdk1Remote } from '../hosted/remote-servers.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { serve } from '../support/process.js'
import { newProbe } from '../support/servers.js'

t.test('one session of a remote of SDK 1.x serves every client, with the key', async (t) => {
  const remote = await sdk1Remote(t, newProbe())
  const { url } = await serve(t, 'examples/remote.js', { REMOTE_URL: remote.url, REMOTE_KEY: 'key' })
  for (const setup of CLIENTS) t.equal(await callText(await connect(t, setup, url), 'add', { a: 1, b: 2 }), '3')
  t.equal(remote.sessions.size, 1)
  t.ok(remote.seen.every(({ headers }) => headers.authorization === 'Bearer key'))
})
