// The check of support/specification.js, which every other test relies on, is seen to fail here.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import Fastify from 'fastify'
import t from 'tap'
import { inject } from './support/endpoint.js'
import { handshake, initialize, modern, notification, rpc, VERSION } from './support/messages.js'
import { allowInvalidMessages } from './support/specification.js'

const INFO = { name: 'test', version: '1' }
const answer = (result, id = 7) => ({ jsonrpc: '2.0', id, result })
const complete = (fields) => answer({ resultType: 'complete', ttlMs: 0, cacheScope: 'private', ...fields })

/** Gives `exchange(request, ...messages)`, in which a server answers the request with a stream of those messages. */
function scripted (t, headers = {}) {
  let stream
  const app = Fastify().post('/mcp', (_request, reply) => reply.headers(headers).type('text/event-stream').send(stream))
  t.teardown(() => app.close())
  return (request, ...messages) => {
    stream = messages.map((message) => `data: ${JSON.stringify(message)}\n\n`).join('')
    return inject(app, request)
  }
}

t.test('a negative or fractional ttlMs', async (t) => {
  const exchange = scripted(t)
  const list = (ttlMs) => exchange(modern('tools/list'), complete({ tools: [], ttlMs }))
  await t.resolves(list(1))
  await t.rejects(list(-1), /ListToolsResult\/ttlMs must be >= 0/)
  await t.rejects(list(1.5), /ListToolsResult\/ttlMs must be integer/)
})

t.test('a log message with no declared logging capability', async (t) => {
  const log = notification('notifications/message', { level: 'info', data: 'a' })
  const declarations = [
    [modern, modern('server/discover'), (capabilities) => complete({ supportedVersions: ['2026-07-28'], capabilities })],
    [handshake, { body: initialize() }, (capabilities) => answer({ protocolVersion: '2025-11-25', serverInfo: INFO, capabilities }, 0)]
  ]
  for (const [era, opening, declaring] of declarations) {
    const exchange = scripted(t)
    await exchange(opening, declaring({ logging: {} }))
    await t.resolves(exchange(era('tools/call', { name: 'a' }), log))
    await exchange(opening, declaring({}))
    await t.rejects(exchange(era('tools/call', { name: 'a' }), log), /did not declare the logging capability/)
  }
})

t.test('an array field in a form for a client of 2025-06-18', async (t) => {
  const colours = { type: 'array', items: { type: 'string', enum: ['red'] } }
  const form = rpc('elicitation/create', { message: '?', requestedSchema: { type: 'object', properties: { colours } } })
  const askIn = async (protocolVersion) => {
    const session = { 'mcp-session-id': protocolVersion }
    const exchange = scripted(t, session)
    await exchange({ body: initialize(protocolVersion) }, answer({ protocolVersion, serverInfo: INFO, capabilities: {} }, 0))
    return exchange(handshake('tools/call', { name: 'a' }, { headers: { ...session, [VERSION]: undefined } }), form)
  }
  await t.resolves(askIn('2025-11-25'))
  await t.rejects(askIn('2025-06-18'), /revision 2025-06-18: ElicitRequest.*colours/)
})

t.test("a result is held to its request's method, unless the test opts out", async (t) => {
  const exchange = scripted(t)
  const wrong = () => exchange(handshake('prompts/list'), answer({ tools: [] }))
  await t.test('opted out', async (t) => {
    allowInvalidMessages(t)
    await t.resolves(wrong())
  })
  await t.rejects(wrong(), /ListPromptsResult must have required property 'prompts'/)
})

t.test('on a socket and with an official client, a fault is an uncaught error', async (t) => {
  const program = (ask) => `
    import { createServer } from 'node:http'
    import { connect, V1 } from './test/support/clients.js'
    import { send } from './test/support/http.js'
    import { initialize } from './test/support/messages.js'
    const server = createServer((request, response) => {
      response.setHeader('content-type', 'application/json').end('${JSON.stringify(answer({}, 0))}')
    }).listen(0, '127.0.0.1', async () => {
      const url = 'http://127.0.0.1:' + server.address().port
      await ${ask}.catch(() => {})
      process.exit(0)
    })`
  for (const ask of ['send(url, { body: initialize() })', 'connect({ teardown () {} }, V1, url)']) {
    const run = promisify(execFile)(process.execPath, ['--input-type=module', '-e', program(ask)])
    await t.rejects(run, { code: 1, stderr: /breaks revision 2025-11-25: InitializeResult/ }, ask)
  }
})
