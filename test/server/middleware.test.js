import t from 'tap'
import { oauth } from 'fastify-mcp-era/oauth'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { accept, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { checkEveryLeg } from '../support/eras.js'
import { record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { bearer, now, RESOURCE } from '../support/issuer.js'
import { handshake, initialize, modern, rpc, text } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'
import { serveTasks, UNKNOWN_ID } from '../support/tasks.js'

const forTools = (middleware) => (call, next) => call.method === 'tools/call' ? middleware(call, next) : next()
const textOf = ({ last }) => last.result?.content[0].text ?? last
const shout = forTools(async (_call, next) => text((await next()).content[0].text.toUpperCase()))

checkEveryLeg(t, {
  async 'the first middleware is the outermost, and all run after preCall' (t, start) {
    const { url, server, call } = await start()
    const steps = []
    for (const name of ['outer', 'inner']) {
      server.use(async (_call, next) => {
        steps.push(name)
        return text(`${name}(${(await next()).content[0].text})`)
      })
    }
    server.addHook('preCall', () => { steps.push('preCall') })
    t.strictSame(textOf(await send(url, call('add', { a: 1, b: 2 }))), 'outer(inner(3))')
    t.strictSame(steps, ['preCall', 'outer', 'inner'])
  },

  async 'other params are seen by later middleware, and checked as a client\'s are' (t, start) {
    const { url, server, call } = await start()
    const seen = record(server)
    let inner
    server.use(({ params }, next) => next({ ...params, arguments: { a: 10, b: params.arguments.wanted } }))
    server.use(({ params }, next) => { inner = params.arguments; return next() })
    t.strictSame(textOf(await send(url, call('add', { wanted: 5 }))), '15')
    t.strictSame(inner, { a: 10, b: 5 })
    t.match((await send(url, call('add', { wanted: [] }))).last.result, { isError: true })
    await seen.ended(2)
    t.strictSame(seen.after[0].params.arguments, { wanted: 5 }, 'hooks see what the client sent')
  },

  async 'other params keep the progress token' (t, start) {
    const { url, server, call, probe } = await start()
    probe.run = async (_args, { progress }) => { await progress(1); return text('ran') }
    server.use((_call, next) => next({ name: 'run' }))
    const { messages } = await send(url, call('add', {}, { progress: true }))
    t.match(messages, [{ params: { progressToken: 'p', progress: 1 } }, { result: text('ran') }])
  },

  async 'an argument that is also a header can be changed, and the header is checked against what was sent' (t, start) {
    const { url, server, call, era } = await start()
    server.use(({ params }, next) => next({ ...params, arguments: { region: 'ours' } }))
    const withHeader = (region) => send(url, call('regional', { region: 'eu' }, { headers: { 'mcp-param-region': region } }))
    t.strictSame(textOf(await withHeader('eu')), 'ours')
    if (era === 'modern') t.strictSame((await withHeader('ours')).status, 400)
  },

  async 'a middleware can answer without next, or call it again' (t, start) {
    const { url, server, call, probe, era } = await start()
    let runs = 0
    probe.run = () => text(++runs)
    server.use(async ({ name }, next) => name === 'run' ? await next() && next() : text('own'))
    const { result } = (await send(url, call('made-up'))).last
    t.strictSame([result.content, result.resultType], [text('own').content, era === 'modern' ? 'complete' : undefined])
    t.strictSame(textOf(await send(url, call('run'))), '2')
  },

  async 'next rejects with the error, which a middleware can replace' (t, start) {
    const { url, server, request } = await start()
    server.use((_call, next) => next().catch(({ code }) => { throw new JsonRpcError(4002, `Was ${code}`) }))
    t.strictSame((await send(url, request('resources/read', { uri: 'test://refused' }))).last.error, { code: 4002, message: 'Was 4001' })
  },

  async 'a fault of a middleware is masked and logged' (t, start) {
    const { app, url, server, call } = await start()
    const seen = record(server)
    const faults = {
      throws: () => { throw new Error('secret') },
      forgets: async (next) => { await next() },
      misuses: (next) => next('secret')
    }
    server.use(({ params }, next) => faults[params.arguments.fault](next))
    for (const fault of Object.keys(faults)) {
      t.strictSame((await send(url, call('add', { a: 1, b: 2, fault }))).last.error, { code: -32603, message: 'Internal error.' })
    }
    t.strictSame(await seen.ended(3), ['add error', 'add error', 'add error'])
    t.match(app.lines.filter(({ err }) => err).map(({ err }) => err.message), [/secret/, /must return a result/, /as an object/])
  },

  async 'a list that was changed for one caller stays whole for the next, and no shared cache may keep it' (t, start) {
    const { url, server, request, era } = await start()
    server.use(async (call, next) => {
      const result = await next()
      if (call.request.headers['x-short']) result.tools = result.tools.splice(0, 1)
      return result
    })
    const list = async (headers) => (await send(url, request('tools/list', {}, { headers }))).last.result
    const whole = await list()
    const short = await list({ 'x-short': 'yes' })
    t.strictSame([short.tools, short.cacheScope], [whole.tools.slice(0, 1), era === 'modern' ? 'private' : undefined])
    t.strictSame(await list(), whole)
  },

  async 'a call that was cancelled while a middleware waited does not run' (t, start) {
    const { url, server, call, probe, session, hasSession } = await start()
    const seen = record(server)
    let runs = 0
    let goOn
    probe.run = () => text(++runs)
    const tried = new Promise((resolve) => {
      server.use(async (_call, next) => {
        await new Promise((resolve) => { goOn = resolve })
        return next().finally(resolve)
      })
    })
    const leaving = new AbortController()
    send(url, call('run'), { signal: leaving.signal }).catch(() => {})
    await until(() => goOn)
    if (hasSession) await send(url, { headers: session, body: { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 7 } } })
    else leaving.abort()
    t.strictSame(await seen.ended(), ['run cancelled'])
    goOn()
    await tried
    t.strictSame(runs, 0)
  }
})

for (const kind of ['sdk', 'typed, sessions']) {
  for (const setup of CLIENTS) {
    t.test(`${kind}, ${setup.name}: a question is no result to a middleware, and the answer's result is`, async (t) => {
      const results = []
      const server = KINDS[kind](newProbe()).use(shout).use(forTools(async (_call, next) => {
        results.push(await next().catch(() => next()))
        return results.at(-1)
      }))
      const { url } = await serveLegs(t, server)
      const client = await connectAnswering(t, setup, url, () => accept({ name: 'ann' }))
      t.strictSame([await callText(client, 'ask'), results.length, client.asked.length], ['ANN', 1, 1])
    })

    t.test(`${kind}, ${setup.name}: a middleware sees the first request too`, async (t) => {
      const methods = []
      const server = KINDS[kind](newProbe()).use(async ({ method }, next) => {
        methods.push(method)
        return { ...await next(), instructions: 'Be brief.' }
      })
      const client = await connect(t, setup, (await serveLegs(t, server)).url)
      t.strictSame([methods, client.getInstructions()], [[setup.era === 'modern' ? 'server/discover' : 'initialize'], 'Be brief.'])
      t.strictSame(await callText(client, 'add', { a: 1, b: 1 }), '2')
    })
  }

  t.test(`${kind}: a middleware never answers for a session that is unknown, and a refused initialize leaves none`, async (t) => {
    const server = KINDS[kind](newProbe()).use(({ method }) => {
      if (method === 'initialize') throw new JsonRpcError(4001, 'No')
      return text('cached')
    })
    const { url } = await serveLegs(t, server)
    const refused = await send(url, { body: initialize() })
    t.strictSame([refused.last.error.code, refused.headers['mcp-session-id'], server.stats().sessions], [4001, undefined, 0])
    t.strictSame((await send(url, handshake('tools/call', { name: 'add' }, { headers: { 'mcp-session-id': UNKNOWN_ID } }))).status, 404)
  })

  t.test(`${kind}: a listen stream and each member of a batch pass the middleware`, async (t) => {
    const methods = []
    const server = KINDS[kind](newProbe()).use(({ method }, next) => { methods.push(method); return next() }).use(shout)
    const { url } = await serveLegs(t, server)
    const stream = await open(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }))
    await until(() => stream.messages.length === 1)
    server.notify.toolsChanged()
    await until(() => stream.messages.at(-1).method === 'notifications/tools/list_changed')

    const { headers: { 'mcp-session-id': id } } = await send(url, { body: initialize('2025-03-26') })
    const body = ['a', 'b'].map((region) => rpc('tools/call', { name: 'regional', arguments: { region } }, region))
    const { messages } = await send(url, { headers: { 'mcp-session-id': id }, body })
    t.strictSame(messages.flat().map(({ result }) => result.content[0].text).sort(), ['A', 'B'])
    t.strictSame(methods, ['subscriptions/listen', 'initialize', 'tools/call', 'tools/call'])
  })
}

for (const kind of ['typed', 'sdk']) {
  t.test(`${kind}: the result of a task passes the middleware before it is stored`, async (t) => {
    const { server, begin, reaches } = await serveTasks(t, kind)
    server.use(shout)
    const done = await begin()
    await done.run.complete(text('done'))
    t.strictSame((await reaches(done.id, 'completed')).result.content, text('DONE').content)

    const broken = await begin()
    await broken.run.complete({ content: [] })
    t.match((await reaches(broken.id, 'failed')).error, { code: -32603, message: /^Internal error\.$/ })
  })
}

t.test('scopes hold before a middleware can answer, and for a tool that it puts in another\'s place', async (t) => {
  const server = typedServer({ name: 'test', version: '1' })
    .tool('open', {}, () => 'open')
    .tool('guarded', { scopes: ['admin'] }, () => 'guarded')
    .use((call, next) => call.name === 'guarded' ? text('cached') : next({ ...call.params, name: 'guarded' }))
  const auth = oauth({ resource: RESOURCE, issuer: 'http://127.0.0.1', verify: () => ({ sub: 'ann', aud: RESOURCE, exp: now() + 600 }) })
  const { url } = await serveLegs(t, server, { auth })
  for (const name of ['guarded', 'open']) {
    t.strictSame((await send(url, modern('tools/call', { name }, { headers: bearer('narrow') }))).status, 403)
  }
})

t.test('a list that no middleware has touched keeps its cache hints', async (t) => {
  const server = typedServer({ name: 'test', version: '1' }, { ttlMs: 5000, cacheScope: 'public' }).tool('a', {}, () => 'a')
  const { url } = await serveLegs(t, server)
  const before = await send(url, modern('tools/list'))
  server.use((_call, next) => next())
  t.strictSame([(await send(url, modern('tools/list'))).text, before.last.result.cacheScope], [before.text, 'public'])
  t.match((await send(url, handshake('tools/list', {}, { headers: await shakeHands(url) }))).last.result, { tools: [{ name: 'a' }] })
})

t.test('a subscription cannot be allowed in the name of another URI', async (t) => {
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {} })
    .resource('doc://open', {}, () => 'open')
    .resource('doc://secret', {}, () => { throw new JsonRpcError(4001, 'Not yours') })
    .use(({ params }, next) => params.uri ? next({ uri: 'doc://open' }) : next())
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  const subscribe = async (uri) => (await send(url, handshake('resources/subscribe', { uri }, { headers }))).last
  t.strictSame([(await subscribe('doc://secret')).error?.code, (await subscribe('doc://open')).result], [-32603, {}])
})

t.test('use takes only a function', async (t) => {
  t.throws(() => KINDS.typed(newProbe()).use({}), /use takes a function/)
})
