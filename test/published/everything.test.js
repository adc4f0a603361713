// The protocol's reference server, as published. It is written on SDK 1.x.
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { accept, connectAnswering } from '../support/asking.js'
import { AUTO, callText, CLIENTS, connect } from '../support/clients.js'
import { until } from '../support/http.js'
import { LATEST_HANDSHAKE, MODERN } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'

const ANSWERS = {
  'elicitation/create': () => accept({ name: 'Ada' }),
  'sampling/createMessage': ({ messages }) => ({ role: 'assistant', model: 'echo', content: messages[0].content }),
  'roots/list': () => ({ roots: [{ uri: 'file:///project', name: 'Project' }] })
}

/** Its own transports call `cleanup` too, to stop the timers of a session. */
function factory () {
  const { server, cleanup } = createServer()
  let sessionId
  server.server.onclose = () => cleanup(sessionId)
  const { oninitialized } = server.server
  server.server.oninitialized = () => {
    sessionId = server.server.transport.sessionId
    return oninitialized()
  }
  return server
}

const start = async (t, shared) => (await serveLegs(t, sdkServer(factory, { shared, sessions: { owner: () => 'someone' } }))).url

// Sessions have a server each, whatever `shared` says.
for (const [setup, shared] of [...CLIENTS.map((setup) => [setup, false]), [AUTO, true], [AUTO, 'owner']]) {
  t.test(`${setup.name}, shared: ${shared}`, async (t) => {
    const asked = []
    const client = await connectAnswering(t, setup, await start(t, shared), (params, method) => {
      asked.push(method)
      return ANSWERS[method](params)
    })
    t.equal(client.transport.protocolVersion, setup.era === 'modern' ? MODERN : LATEST_HANDSHAKE)
    t.equal(client.getServerVersion().name, 'mcp-servers/everything')
    t.match(client.getInstructions(), 'Everything')

    await t.test('tools', async (t) => {
      const names = (await client.listTools()).tools.map(({ name }) => name)
      t.strictSame(['echo', 'trigger-sampling-request'].filter((name) => !names.includes(name)), [])
      t.equal(await callText(client, 'get-sum', { a: 2, b: 3 }), 'The sum of 2 and 3 is 5.')
      t.match(await client.callTool({ name: 'get-sum', arguments: { a: 'two' } }), { isError: true, content: [{ text: /validation/ }] })
      t.match(await client.callTool({ name: 'get-structured-content', arguments: { location: 'Chicago' } }), { structuredContent: { temperature: Number } })
      t.match((await client.callTool({ name: 'get-tiny-image', arguments: {} })).content[1], { type: 'image', mimeType: 'image/png' })
    })

    await t.test('resources', async (t) => {
      const [{ uri }] = (await client.listResources()).resources
      t.match((await client.readResource({ uri })).contents, [{ uri, text: /^# / }])
      const [{ uriTemplate }] = (await client.listResourceTemplates()).resourceTemplates
      t.match((await client.readResource({ uri: uriTemplate.replace('{resourceId}', '7') })).contents, [{ text: /^Resource 7/ }])
      await t.rejects(client.readResource({ uri: 'demo://nothing' }), { code: -32602 })
    })

    await t.test('prompts and completion', async (t) => {
      t.ok((await client.listPrompts()).prompts.some(({ name }) => name === 'args-prompt'))
      t.match((await client.getPrompt({ name: 'args-prompt', arguments: { city: 'Oslo' } })).messages, [{ content: { text: /Oslo/ } }])
      const { completion } = await client.complete({ ref: { type: 'ref/prompt', name: 'completable-prompt' }, argument: { name: 'department', value: 'Eng' } })
      t.strictSame(completion.values, ['Engineering'])
    })

    await t.test('progress', async (t) => {
      const steps = []
      t.match(await callText(client, 'trigger-long-running-operation', { duration: 0.09, steps: 3 }, { onprogress: ({ progress }) => steps.push(progress) }), 'completed')
      // The clients drop a notification that they read together with the result.
      t.strictSame(steps.slice(0, 2), [1, 2])
    })

    await t.test('elicitation, sampling and roots', async (t) => {
      t.match((await client.callTool({ name: 'trigger-elicitation-request', arguments: {} })).content[1].text, 'Name: Ada')
      t.match(await callText(client, 'trigger-sampling-request', { prompt: 'Say hello' }), /"model": "echo"[^]*Say hello/)
      t.match(await callText(client, 'get-roots-list'), 'file:///project')
      t.strictSame(asked.filter((method) => method !== 'roots/list'), ['elicitation/create', 'sampling/createMessage'])
    })
  })
}

t.test('a modern client is offered only the tools that its capabilities allow', async (t) => {
  const url = await start(t, false)
  const offered = async (capabilities) => (await (await connect(t, AUTO, url, { capabilities })).listTools()).tools.some(({ name }) => name === 'trigger-sampling-request')
  t.strictSame([await offered({}), await offered({ sampling: {} })], [false, true])
})

t.test('a modern client hears the updates that its owner\'s server announces', async (t) => {
  const client = await connect(t, AUTO, await start(t, 'owner'))
  const uri = 'demo://resource/dynamic/text/1'
  const updated = []
  client.setNotificationHandler('notifications/resources/updated', ({ params }) => { updated.push(params.uri) })
  await client.listen({ resourceSubscriptions: [uri] })
  await callText(client, 'toggle-subscriber-updates')
  await until(() => updated.length > 0)
  t.equal(updated[0], uri)
})
