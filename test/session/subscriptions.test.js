// What a session may subscribe to, and who hears of it.
import { ResourceTemplate } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { open, send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const notes = (server) => server.registerResource('note', new ResourceTemplate('note://{id}', {}), {}, () => ({ contents: [] }))

async function serve (t, options) {
  const server = sdkServer(sdkFactory(newProbe(), notes), options)
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  const change = async (verb, uri, more) => (await send(url, { headers: { ...headers, ...more }, body: rpc(`resources/${verb}`, { uri }) })).last
  return { server, url, headers, change }
}

t.test('a session holds 128 KiB of subscriptions, and unsubscribing frees their room', async (t) => {
  const { change } = await serve(t)
  const uri = (letter) => `note://${letter.repeat(60_000)}`
  for (const letter of 'aab') t.strictSame((await change('subscribe', uri(letter))).result, {})
  await change('unsubscribe', uri('z'))
  t.match((await change('subscribe', uri('c'))).error, { code: -32602, message: /at most 128 KiB/ })
  await change('unsubscribe', uri('a'))
  t.strictSame((await change('subscribe', uri('c'))).result, {})
})

const SCOPED = {
  authInfo: ({ headers }) => ({ token: 't', clientId: 'c', scopes: headers['x-scopes']?.split(' ') ?? [] }),
  sessions: { owner: () => 'a' }
}

t.test('a client that subscribes with a wider token is sent to resume its GET stream with that', async (t) => {
  const { server, url, headers, change } = await serve(t, SCOPED)
  const narrow = await open(url, { method: 'GET', headers })
  await change('subscribe', 'note://a', { 'x-scopes': 'read' })
  await narrow.ended
  server.notify.resourceUpdated('note://a')
  await change('unsubscribe', 'note://b')
  const lastId = /^id: (.+)$/m.exec(narrow.text)[1]
  const wide = await open(url, { method: 'GET', headers: { ...headers, 'x-scopes': 'read', 'last-event-id': lastId } })
  t.ok(await until(() => wide.text.includes('note://a')))
})

t.test('a GET stream with a narrower token than the subscriber\'s hears of lists alone', async (t) => {
  const { server, url, headers, change } = await serve(t, SCOPED)
  await change('subscribe', 'note://a', { 'x-scopes': 'read' })
  const heardWith = async (scopes) => {
    const stream = await open(url, { method: 'GET', headers: { ...headers, 'x-scopes': scopes } })
    server.notify.resourceUpdated('note://a')
    server.notify.toolsChanged()
    await until(() => stream.text.includes('list_changed'))
    return stream.messages.flatMap(({ params }) => params?.uri ?? [])
  }
  t.strictSame([await heardWith('other'), await heardWith('other read')], [[], ['note://a']])
})

t.test('more events than may wait all arrive, in their order', async (t) => {
  const { server, url } = await serve(t)
  const uris = ['note://first', 'note://second', 'note://last']
  const stream = await open(url, modern('subscriptions/listen', { notifications: { resourceSubscriptions: uris } }))
  await until(() => stream.last)
  server.notify.resourceUpdated(uris[0])
  for (let index = 0; index < 17; index++) server.notify.resourceUpdated(String(index).padEnd(2 ** 20))
  server.notify.resourceUpdated(uris[1])
  for (let index = 0; index < 70_000; index++) server.notify.resourceUpdated(String(index))
  server.notify.resourceUpdated(uris[2])
  await until(() => stream.last?.params.uri === uris[2])
  t.strictSame(stream.messages.slice(1).map(({ params }) => params.uri), uris)
})
