// What a modern retry does to the run that waits for it.
import t from 'tap'
import { oauth } from 'fastify-mcp-era/oauth'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { newServer, serve } from '../support/catalog.js'
import { send, start as begin, until } from '../support/http.js'
import { bearer, RESOURCE, startIssuer } from '../support/issuer.js'
import { modern, text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'
import { clusterAt, NAME, NAME_QUESTION } from '../support/tasks.js'

const yes = (asked) => answering(asked, accept({ name: 'a' }))
const request = (more, headers) => modern('tools/call', { name: 'run', ...more }, { capabilities: CAN_ASK, headers })
const textOf = ({ result }) => result.content[0].text

/** The tool gives the `x-mark` of the request that it has after its question. */
async function start (t, options, endpoint) {
  const lines = []
  const server = newServer({ shutdownGrace: 20, ...options })
  server.tool('run', { visible: ({ request }) => !request.headers['x-guest'] }, async (_args, context) => {
    lines.push('start')
    context.signal.addEventListener('abort', () => lines.push('aborted'))
    if (context.request.mcpAuth?.scopes.includes('admin') === false) return 'not an admin'
    await context.elicit('Name?', NAME)
    return String(context.request.headers['x-mark'])
  })
  const { url, app } = await serve(t, server, endpoint)
  return { server, app, lines, call: async (more, headers) => (await send(url, request(more, headers))).last }
}

t.test('the run goes on with the request of the retry', async (t) => {
  const { call, lines } = await start(t)
  const asked = await call({}, { 'x-mark': 'first' })
  t.strictSame([textOf(await call(yes(asked), { 'x-mark': 'retry', cookie: 'a=1' })), lines], ['retry', ['start']])
})

t.test('a retry with fewer rights does not get past the checks that the run has made', async (t) => {
  const issuer = await startIssuer(t)
  const { call, lines } = await start(t, {}, { auth: oauth({ resource: RESOURCE, issuer: issuer.url }) })
  const as = async (claims) => bearer(await issuer.sign({ scope: 'admin', roles: ['owner'], ...claims }))
  const admin = await as()
  for (const [claims, expected, ran] of [
    [{ scope: 'admin more' }, 'undefined', ['start']],
    [{ scope: 'other' }, 'not an admin', ['start', 'aborted', 'start']],
    [{ roles: [] }, 'undefined', ['start', 'aborted', 'start']],
    [{ sub: 'user-2', scope: 'other' }, 'not an admin', ['start', 'start']]
  ]) {
    t.strictSame([textOf(await call(yes(await call({}, admin)), await as(claims))), lines.splice(0)], [expected, ran])
  }
})

t.test('a tool that is hidden from the retry does not go on, and one that is removed finishes', async (t) => {
  const { server, call, lines } = await start(t)
  const retry = yes(await call())
  t.equal((await call(retry, { 'x-guest': '1' })).error.code, -32602)
  server.removeTool('run')
  t.strictSame([(await call(retry)).result.resultType, lines], ['complete', ['start']])
})

t.test('an answer for other arguments leaves the run waiting', async (t) => {
  const { call, lines } = await start(t)
  const retry = yes(await call({ arguments: { id: 1 } }))
  t.equal((await call({ ...retry, arguments: { id: 2 } })).result.resultType, 'input_required')
  t.strictSame([(await call({ ...retry, arguments: { id: 1 } })).result.resultType, lines], ['complete', ['start', 'start']])
  t.match((await call({ requestState: 'mcp-era-held.x' })).error, { code: -32602, message: 'names no call that is waiting' })
})

t.test('a client that leaves its retry aborts the run', async (t) => {
  const probe = newProbe()
  probe.run = async (_args, { elicit, signal }) => {
    await elicit('Name?', NAME)
    probe.signal = signal
    return new Promise(() => {})
  }
  const { url } = await serveLegs(t, KINDS.typed(probe))
  const { drop } = begin(url, request(yes((await send(url, request())).last)))
  await until(() => probe.signal)
  drop()
  t.ok(await until(() => probe.signal.aborted))
})

t.test('where no more runs can be held, a call is asked all the same', async (t) => {
  const probe = newProbe()
  const signals = []
  probe.run = async ({ stays }, { elicit, signal }) => {
    signals.push(signal)
    await elicit('Name?', NAME)
    if (stays) await new Promise((resolve) => { probe.finish = resolve })
    return text('done')
  }
  const { url } = await serveLegs(t, KINDS.typed(probe, { sessions: { max: 1 } }))
  const call = async (more) => (await send(url, request(more))).last
  const stays = { arguments: { stays: true } }
  const busy = call({ ...stays, ...yes(await call(stays)) })
  await until(() => probe.finish)
  t.equal(textOf(await call(yes(await call()))), 'done')
  probe.finish()
  t.strictSame([textOf(await busy), signals.map(({ aborted }) => aborted)], ['done', [false, true, false]])
})

t.test('in a cluster', needs('redis-server'), async (t) => {
  const redis = await startRedis(t)
  const [home, other] = await Promise.all([1, 2].map(() => start(t, { cluster: clusterAt(redis, 1000) })))
  const steps = () => [home.lines.splice(0), other.lines.splice(0)]
  const first = { 'x-mark': 'first', authorization: 'Key 1' }
  await other.call(yes(await home.call({}, first)), first)
  t.strictSame(steps(), [['start'], []], 'a retry is brought to its run')

  for (const changed of [{ authorization: 'Key 2' }, { cookie: 'a=1' }]) {
    const done = await other.call(yes(await home.call({}, first)), { ...first, ...changed, 'x-mark': 'retry' })
    t.strictSame([textOf(done), steps()], ['retry', [['start', 'aborted'], ['start']]], 'one with another token or cookies takes its place')
  }

  const asked = await home.call()
  await redis.stop()
  t.equal((await other.call(yes(asked))).result.resultType, 'complete', 'and none needs Redis')
  t.equal((await other.call(yes(await home.call()))).result.resultType, 'complete')
})

t.test('a result that rests on an answer is not for any cache', async (t) => {
  const cached = { ttlMs: 60_000, cacheScope: 'public' }
  const newApp = (use) => {
    const server = newServer(cached)
      .resource('note://asks', { name: 'asks' }, async (_variables, { elicit }) =>
        ({ contents: [{ uri: 'note://asks', text: (await elicit('Name?', NAME)).content.name }], ...cached }))
      .resource('note://returns', { name: 'returns' }, (_variables, { inputResponses }) =>
        inputResponses ? { contents: [], ...cached } : { resultType: 'input_required', inputRequests: { name: NAME_QUESTION } })
      .resource('note://plain', { name: 'plain' }, () => ({ contents: [], ...cached }))
    return serve(t, use ? server.use(use) : server)
  }
  const [home, other, wrapped] = [await newApp(), await newApp(), await newApp((_call, next) => next())]
  const read = async (ask, uri, more) => (await ask(modern('resources/read', { uri, ...more }, { capabilities: CAN_ASK }))).last
  t.match((await read(home, 'note://plain')).result, cached)
  for (const uri of ['note://asks', 'note://returns']) {
    for (const [first, second] of [[home, home], [home, other], [wrapped, wrapped]]) {
      const asked = await read(first, uri)
      t.strictSame([asked.result.ttlMs, asked.result.cacheScope], [undefined, undefined])
      const { resultType, ttlMs, cacheScope } = (await read(second, uri, yes(asked))).result
      t.strictSame([resultType, ttlMs, cacheScope], ['complete', 0, 'private'])
    }
  }
})
