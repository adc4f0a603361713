import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { oauth } from 'fastify-mcp-era/oauth'
import { routeTools } from 'fastify-mcp-era/routes'
import { typedServer } from 'fastify-mcp-era/typed'
import { accept, CAN_ASK, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { inject } from '../support/endpoint.js'
import { listen, until } from '../support/http.js'
import { bearer, RESOURCE, startIssuer } from '../support/issuer.js'
import { modern } from '../support/messages.js'
import { echo, routesApp, tool } from '../support/routes.js'

const confirm = ({ id }) => `Delete the salary of ${id}?`

t.test('a token that the endpoint has checked reaches a route only if forwardHeaders names it', async (t) => {
  const issuer = await startIssuer(t)
  const token = bearer(await issuer.sign())
  for (const [hasAuth, forwardHeaders, expected] of [
    [true, undefined, { subject: 'user-1' }], [true, ['Authorization'], { subject: 'user-1', ...token }], [false, undefined, token]
  ]) {
    const endpoint = hasAuth ? { auth: oauth({ resource: RESOURCE, issuer: issuer.url }) } : {}
    const { data } = await routesApp(t, (app) => app.get('/a', tool('a'), ({ headers, mcpAuth }) =>
      ({ subject: mcpAuth?.subject, authorization: headers.authorization })), { endpoint, forwardHeaders })
    t.strictSame(await data('a', {}, token), expected)
  }
})

t.test('a caller whom a guard refuses is not asked to confirm', async (t) => {
  const guard = async (_request, reply) => reply.code(401).send({ message: 'Sign in.' })
  for (const hook of ['onRequest', 'preValidation', 'preHandler']) {
    const { app } = await routesApp(t, (app) => app
      .addHook('onRoute', (route) => { if (route.method === 'DELETE') route[hook] = guard })
      .delete('/:id', tool('drop', {}, { confirm }), echo))
    const { result } = (await inject(app, modern('tools/call', { name: 'drop', arguments: { id: 'ann' } }, { capabilities: CAN_ASK }))).json()
    t.strictSame([result.content, result.inputRequests], [[{ type: 'text', text: '401 Unauthorized: Sign in.' }], undefined], hook)
  }
})

for (const setup of CLIENTS) {
  t.test(`${setup.name}: the handler runs once, and only after a yes`, async (t) => {
    const dropped = []
    const { app } = await routesApp(t, (app) => app
      .delete('/now/:id', tool('now', {}, { confirm }), async ({ params }) => String(dropped.push(params.id)))
      .delete('/later/:id', tool('later', {}, { confirm }), ({ params }, reply) => { setImmediate(() => reply.send(String(dropped.push(params.id)))) }),
    { typed: { sessions: {} } })
    const client = await connectAnswering(t, setup, await listen(t, app), ({ message }) => message.includes('bob') ? { action: 'decline' } : accept({}))
    t.equal(await callText(client, 'now', { id: 'ann' }), '1')
    t.equal(await callText(client, 'now', { id: 'bob' }), 'Not run: the user did not confirm.')
    t.equal(await callText(client, 'later', { id: 'cy' }), '2')
    t.equal((await app.inject({ method: 'DELETE', url: '/now/di' })).body, '3', 'a request from outside is not asked')
    t.strictSame([dropped, client.asked.length], [['ann', 'cy', 'di'], 3])
    t.strictSame(app.lines.filter(({ level }) => level >= 40), [])
  })

  t.test(`${setup.name}: the user may think for longer than handlerTimeout`, async (t) => {
    let runs = 0
    let hasEnded = false
    const onResponse = async () => { hasEnded = true }
    const { app } = await routesApp(t, (app) => app.delete('/:id', { ...tool('drop', {}, { confirm }), handlerTimeout: 50, onResponse }, () => String(++runs)), { typed: { sessions: {} } })
    const client = await connectAnswering(t, setup, await listen(t, app), () => until(() => hasEnded).then(() => accept({})))
    t.strictSame([await callText(client, 'drop', { id: 'ann' }), runs, client.asked.length], ['1', 1, 1])
  })
}

t.test('a client that cannot ask runs nothing', async (t) => {
  const { text } = await routesApp(t, (app) => app.delete('/:id', tool('drop', {}, { confirm }), () => t.fail('the handler ran')))
  t.match(await text('drop', { id: 'ann' }), 'this client cannot ask')
})

t.test('a call that is rewritten to a route outside the plugin\'s context runs nothing', async (t) => {
  const ran = []
  const app = Fastify({ rewriteUrl: ({ url }) => url.replace('/old/moved', '/admin').replace('/old/bad', '/%') })
  t.teardown(() => app.close())
  const server = typedServer({ name: 'a', version: '1' })
  await app.register(mcpEra, server.legs)
  app.get('/admin', { onRequest: async () => { ran.push('hook') } }, () => String(ran.push('handler')))
  app.register(async (inner) => {
    await inner.register(routeTools, { server })
    inner.get('/old/:id', tool('old'), echo)
  })
  for (const id of ['moved', 'bad']) {
    const { result } = (await inject(app, modern('tools/call', { name: 'old', arguments: { id } }))).json()
    t.match(result.content[0].text, /^Not run: .* the app sends this request elsewhere/)
  }
  t.strictSame(ran, [])
})

t.test('a marked route that the plugin has not seen stops the boot', async (t) => {
  const missed = { code: 'FST_MCP_INVALID_ROUTE', message: 'GET /missed cannot be a tool: routeTools did not see its config.mcp' }
  const seen = (app) => app.get('/seen', tool('seen'), echo)
  const early = await routesApp(t, seen, { before: (app) => app.get('/missed', tool('missed'), echo) })
  await t.rejects(early.app.ready(), missed)

  const late = await routesApp(t, (app) => app.addHook('onRoute', (route) => { route.config = { mcp: true } }).get('/missed', echo))
  await t.rejects(late.app.ready(), missed)

  const server = typedServer({ name: 'a', version: '1' })
  const outside = Fastify().register(async (inner) => seen(await inner.register(routeTools, { server }))).get('/missed', tool('missed'), echo)
  await t.rejects(outside.ready(), missed)
})
