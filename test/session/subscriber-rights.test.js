// Which subscriptions a GET stream hears of, when its session has seen tokens with different rights.
import { ResourceTemplate } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { open, send, until } from '../support/http.js'
import { rpc } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const SCOPED = {
  authInfo: ({ headers }) => ({ token: 't', clientId: 'c', scopes: headers['x-scopes']?.split(' ') ?? [] }),
  sessions: { owner: () => 'a' }
}
const ANNOUNCERS = {
  notify: ({ server }, uri) => server.notify.resourceUpdated(uri),
  'the SDK server itself': ({ mcp }, uri) => mcp.server.sendResourceUpdated({ uri })
}

for (const [name, announce] of Object.entries(ANNOUNCERS)) {
  t.test(`announced by ${name}: a token that has lost a right hears of its own subscriptions alone`, async (t) => {
    const made = {}
    made.server = sdkServer(sdkFactory(newProbe(), (mcp) => {
      made.mcp = mcp
      mcp.registerResource('note', new ResourceTemplate('note://{id}', {}), {}, () => ({ contents: [] }))
    }), SCOPED)
    const { url } = await serveLegs(t, made.server)
    const session = await shakeHands(url)
    const as = (scopes) => ({ ...session, 'x-scopes': scopes })
    const subscribe = (uri, scopes) => send(url, { headers: as(scopes), body: rpc('resources/subscribe', { uri }) })
    await subscribe('note://secret', 'read admin')
    await subscribe('note://both', 'read admin')
    const stream = await open(url, { method: 'GET', headers: as('read') })
    await subscribe('note://both', 'read')
    await subscribe('note://own', 'read')

    for (const id of ['secret', 'secret/part', 'both', 'own']) await announce(made, `note://${id}`)
    made.server.notify.toolsChanged()
    await until(() => stream.text.includes('list_changed'), 3000)
    t.strictSame(stream.messages.flatMap(({ params }) => params?.uri ?? []), ['note://both', 'note://own'])
  })
}
