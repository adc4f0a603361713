import { ProtocolError, ResourceTemplate } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { newProbe, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

const heard = (stream) => stream.messages.map(({ method, params }) => params?.uri ?? method?.split('/')[1])
const everything = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true, resourceSubscriptions: ['test://a'] }
const addResources = (server) => server.registerResource('any', new ResourceTemplate('test://{name}', {}), {}, () => ({ contents: [] }))

t.test('one call reaches both eras, and a shutdown ends their streams cleanly', async (t) => {
  const server = sdkServer(sdkFactory(newProbe(), (server, { request }) => {
    addResources(server)
    if (!request.headers['x-no-prompts']) server.registerPrompt('p', {}, () => ({ messages: [] }))
  }))
  const { app, url } = await serveLegs(t, server)
  const listen = await open(url, modern('subscriptions/listen', { notifications: everything }))
  const [subscriber, other] = [await shakeHands(url), await shakeHands(url, { headers: { 'x-no-prompts': '1' } })]
  for (const [method, uri] of [['subscribe', 'test://a'], ['subscribe', 'test://b'], ['unsubscribe', 'test://b']]) {
    t.strictSame((await send(url, { headers: subscriber, body: rpc(`resources/${method}`, { uri }) })).last.result, {})
  }
  const streams = [listen, await open(url, { method: 'GET', headers: subscriber }), await open(url, { method: 'GET', headers: other })]
  for (const uri of ['test://a', 'test://b']) server.notify.resourceUpdated(uri)
  server.notify.toolsChanged()
  server.notify.promptsChanged()
  server.notify.resourcesChanged()
  await until(() => streams.every((stream) => heard(stream).includes('resources')))
  await app.close()
  t.strictSame(await Promise.all(streams.map(({ ended }) => ended)), [true, true, true])
  t.strictSame(streams.map(heard), [
    ['subscriptions', 'test://a', 'tools', 'prompts', 'resources', undefined],
    ['test://a', 'tools', 'prompts', 'resources'],
    ['tools', 'resources']
  ])
  t.match(listen.last, { id: 7, result: { resultType: 'complete' } })
})

t.test('a server can refuse a subscription, and a session holds only so many', async (t) => {
  const server = sdkServer(sdkFactory(newProbe(), ({ server }) => {
    server.setRequestHandler('resources/subscribe', ({ params }) => {
      if (params.uri === 'test://private') throw new ProtocolError(-32602, 'Not yours')
      return {}
    })
  }))
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  const subscribe = (uri) => send(url, { headers, body: rpc('resources/subscribe', { uri }) })
  const long = `test://${'x'.repeat(200_000)}`
  refused(t, await subscribe('test://private'), 200, -32602, 'Not yours')
  refused(t, await subscribe(long), 200, -32602, /at most 128 KiB/)
  await subscribe('test://a\n\ndata: {}')
  const stream = await open(url, { method: 'GET', headers })
  for (const uri of ['test://private', long, 'test://a\n\ndata: {}']) server.notify.resourceUpdated(uri)
  await until(() => stream.messages.length > 0)
  t.strictSame(heard(stream), ['test://a\n\ndata: {}'])
})

t.test('repeats in one tick are sent once', async (t) => {
  const server = sdkServer(sdkFactory())
  const { url } = await serveLegs(t, server)
  const streams = [await open(url, modern('subscriptions/listen', { notifications: everything })), await open(url, { method: 'GET', headers: await shakeHands(url) })]
  for (let count = 0; count < 100; count++) server.notify.toolsChanged()
  server.notify.resourcesChanged()
  await until(() => streams.every((stream) => heard(stream).includes('resources')))
  t.strictSame(streams.map(heard), [['subscriptions', 'tools', 'resources'], ['tools', 'resources']])
  t.strictSame(streams[0].last, { jsonrpc: '2.0', method: 'notifications/resources/list_changed', params: { _meta: { 'io.modelcontextprotocol/subscriptionId': 7 } } })
})

t.test('a listen stream gets only what its server announces, and keeps no server', async (t) => {
  const probe = Object.assign(newProbe(), { closed: 0 })
  const { url } = await serveLegs(t, sdkServer(sdkFactory(probe, (mcp, { request }) => {
    const { server } = mcp
    addResources(mcp)
    server.onclose = () => probe.closed++
    if (request.headers['x-plain']) server.registerCapabilities({ resources: { subscribe: false } })
  })))
  const listen = (notifications, more, headers) => open(url, modern('subscriptions/listen', { notifications, ...more }, { headers }))
  const stream = await listen(everything)
  await until(() => stream.messages.length > 0)
  const { promptsListChanged, ...honoured } = everything
  t.strictSame([stream.last.params.notifications, probe.built, probe.closed], [honoured, 1, 1])
  const nothing = await listen({ promptsListChanged, resourceSubscriptions: ['test://a'] }, {}, { 'x-plain': '1' })
  await nothing.ended
  t.match(nothing.messages, [{ params: { notifications: {} } }, { id: 7, result: { resultType: 'complete' } }])
  for (const filter of [undefined, { toolsListChanged: 'yes' }, { resourceSubscriptions: 'a' }, { resourceSubscriptions: [1] }]) {
    const answer = await listen(filter)
    await answer.ended
    refused(t, answer, 200, -32602, /params\/notifications must be/)
  }
  const malformed = await listen(everything, { _meta: { 'io.modelcontextprotocol/clientInfo': 1 } })
  await malformed.ended
  refused(t, malformed, 400, -32602, /Invalid _meta envelope/)
})

t.test('a session\'s own server announces on its GET stream', async (t) => {
  let built
  const { url } = await serveLegs(t, sdkServer(sdkFactory(newProbe(), (server) => { built = server })))
  const headers = await shakeHands(url)
  await built.server.sendResourceListChanged()
  const stream = await open(url, { method: 'GET', headers })
  built.registerTool('new', {}, () => {})
  await until(() => stream.messages.length > 0)
  t.strictSame(heard(stream), ['tools'])
})
