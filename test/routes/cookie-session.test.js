import { setTimeout as sleep } from 'node:timers/promises'
import cookie from '@fastify/cookie'
import fastifyExpress from '@fastify/express'
import session from '@fastify/session'
import expressSession from 'express-session'
import t from 'tap'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { listen, open, send, until } from '../support/http.js'
import { handshake, initialize, modern } from '../support/messages.js'
import { routesApp, tool } from '../support/routes.js'

/** Answers in a later turn of the event loop, as a store on a server does. */
class SlowStore extends session.MemoryStore {
  get (...args) { setTimeout(() => super.get(...args), 5) }
}

function declare (app) {
  app.post('/login', async (request) => (request.session.user = 'reader'))
  app.get('/me', async (request) => request.session.user ?? 'nobody')
  app.post('/count', tool('count'), async (request) => String(request.session.count = (request.session.count ?? 0) + 1))
  app.post('/logout', tool('logout'), async (request) => {
    await request.session.destroy()
    // With this, the MCP response begins while the route is still running.
    await request.mcpCall.progress(1)
    await sleep(5)
    return 'bye'
  })
}

/** `call` gives the response to a tool's call, and `me` asks over HTTP whom the cookie stands for. */
async function signedIn (t, { era = 'modern', store, isFirst, addHooks, forwardHeaders = ['cookie'] }) {
  async function addSessions (app) {
    addHooks?.(app)
    await app.register(cookie).register(session, { secret: 's'.repeat(32), cookie: { secure: false }, store })
  }
  const { app } = await routesApp(t, async (app) => {
    if (!isFirst) await addSessions(app)
    declare(app)
  }, { forwardHeaders, typed: { sessions: {} }, before: isFirst ? addSessions : undefined })
  const url = await listen(t, app)
  const [{ name, value }] = (await app.inject({ method: 'POST', url: '/login' })).cookies
  const headers = { cookie: `${name}=${encodeURIComponent(value)}` }
  if (era === 'handshake') headers['mcp-session-id'] = (await send(url, { headers, body: initialize() })).headers['mcp-session-id']
  return {
    call: (name) => send(url, { modern, handshake }[era]('tools/call', { name, _meta: { progressToken: 1 } }, { headers })),
    me: async () => (await app.inject({ url: '/me', headers })).body
  }
}

const textOf = ({ last }) => last.result.content[0].text

for (const era of ['modern', 'handshake']) {
  for (const [Store, isFirst] of [[session.MemoryStore, true], [session.MemoryStore, false], [SlowStore, false]]) {
    t.test(`${era}, ${Store.name} ${isFirst ? 'before' : 'after'} the plugin: what a route does to a cookie session stands`, async (t) => {
      const { call, me } = await signedIn(t, { era, store: new Store(), isFirst })
      for (const count of ['1', '2', '3']) {
        const response = await call('count')
        t.equal(textOf(response), count)
        t.match(String(response.headers['set-cookie']), /^sessionId=/, 'the cookie still rolls')
      }
      t.equal(await me(), 'reader')
      t.equal(textOf(await call('logout')), 'bye')
      t.equal(await me(), 'nobody')
    })
  }
}

t.test('the MCP request keeps its own session if the route gets none', async (t) => {
  for (const [forwardHeaders, isRefused, count] of [[['cookie'], false, 1], [[], false, undefined], [['cookie'], true, undefined]]) {
    const seen = []
    const addHooks = (app) => app
      .addHook('onRequest', async ({ url }, reply) => isRefused && url === '/count' ? reply.code(429).send() : undefined)
      .addHook('onSend', async ({ url, session }) => { if (url === '/mcp') seen.push(session.user, session.count) })
    await (await signedIn(t, { forwardHeaders, addHooks })).call('count')
    t.strictSame(seen, ['reader', count])
  }
})

t.test('with express-session, what a route does to a session stands', async (t) => {
  const { app } = await routesApp(t, async (app) => {
    await app.register(fastifyExpress)
    app.use(expressSession({ secret: 's', resave: true, saveUninitialized: false }))
    app.get('/count', tool('count'), ({ raw: { session } }) => String(session.count = (session.count ?? 0) + 1))
    app.post('/logout', tool('logout'), ({ raw }) => new Promise((resolve) => raw.session.destroy(() => resolve('bye'))))
  }, { forwardHeaders: ['cookie'] })
  const url = await listen(t, app)
  const first = await send(new URL('/count', url), { method: 'GET' })
  const headers = { cookie: String(first.headers['set-cookie']).split(';')[0] }
  const answers = []
  for (const name of ['count', 'count', 'logout', 'count']) answers.push(textOf(await send(url, modern('tools/call', { name }, { headers }))))
  t.strictSame(answers, ['2', '3', 'bye', '1'])
})

t.test('a route\'s cookies go on the MCP response, after those of its own hooks', async (t) => {
  async function serve (forwardHeaders) {
    const { app } = await routesApp(t, async (app) => {
      app.addHook('onSend', async ({ url }, reply) => { if (url === '/mcp') reply.setCookie('session', 'old') })
      await app.register(cookie)
      app.post('/renew', tool('renew'), (_request, reply) => reply.setCookie('session', 'new').setCookie('theme', 'dark').send('ok'))
      app.post('/fail', tool('fail'), (_request, reply) => reply.setCookie('session', 'none').code(401).send())
      app.post('/late', tool('late'), async ({ mcpCall }, reply) => {
        await mcpCall.progress(1)
        await until(() => app.hasBegun)
        return reply.setCookie('session', 'new').send('ok')
      })
    }, { forwardHeaders })
    return { app, url: await listen(t, app) }
  }
  const request = (name) => modern('tools/call', { name, _meta: { progressToken: 1 } })
  const cookiesOf = ({ headers }) => headers['set-cookie'].map((it) => it.split(';')[0])

  const { app, url } = await serve(['cookie'])
  const renewed = await send(url, request('renew'))
  t.strictSame(cookiesOf(renewed), ['session=old', 'session=new', 'theme=dark'])
  t.notMatch(renewed.text, 'theme', 'the model sees none')
  t.strictSame(cookiesOf(await send(url, request('fail'))), ['session=old', 'session=none'])
  t.strictSame(cookiesOf(await send((await serve()).url, request('renew'))), ['session=old'], 'cookies are not forwarded')

  await open(url, request('late'))
  app.hasBegun = true
  t.match(await until(() => app.lines.find(({ level }) => level === 40)), { cookies: ['session'], msg: 'can no longer take the cookies' })
})

t.test('after a question, the cookies and the session go with the request that gets the result', async (t) => {
  const { app } = await routesApp(t, async (app) => {
    await app.register(cookie).register(session, { secret: 's'.repeat(32), cookie: { secure: false } })
    declare(app)
    app.post('/rename', tool('rename', {}, { confirm: 'Sure?' }), (request, reply) => reply.setCookie('theme', 'dark').send(request.session.user = 'writer'))
  }, { forwardHeaders: ['cookie'] })
  const url = await listen(t, app)
  const [{ name, value }] = (await app.inject({ method: 'POST', url: '/login' })).cookies
  const headers = { cookie: `${name}=${encodeURIComponent(value)}` }
  const call = (more) => send(url, modern('tools/call', { name: 'rename', ...more }, { headers, capabilities: CAN_ASK }))
  const retry = await call(answering((await call()).last, accept({})))
  t.match(String(retry.headers['set-cookie']), 'theme=dark')
  t.equal((await app.inject({ url: '/me', headers })).body, 'writer')
})
