import { stdioServer } from 'fastify-mcp-era/stdio'
import t from 'tap'
import { accept, answering } from '../support/asking.js'
import { record } from '../support/hooks.js'
import { send, start } from '../support/http.js'
import { modern } from '../support/messages.js'
import { QUESTION, serveLegs } from '../support/servers.js'
import { as, heard, host, modernCaller, OWNERS, puppet, reportIn, sessionCaller, signIn } from './fixture-host.js'

t.setTimeout(120_000)

const LOG = { method: 'notifications/message', params: { level: 'error', data: 'private' } }
const WANTS_LOGS = { _meta: { 'io.modelcontextprotocol/logLevel': 'debug' } }
const PROGRESS = { method: 'notifications/progress', params: { progressToken: '$id', progress: 1 } }
/** Resolves once the program has the call, which it leaves unanswered. */
async function hold (caller) {
  const stream = await caller.start({ hold: true, send: [PROGRESS] }, { _meta: { progressToken: 1, ...WANTS_LOGS._meta } })
  await heard(stream, 'progress')
  return stream
}

/** Callers that reach the same process get the same letter: two modern calls and two sessions of Ada, then one of each of Bob. */
const SHARING = [
  ['handshake', { ...OWNERS }, 'aa bc d e'],
  ['handshake', { ...OWNERS, shared: 'owner' }, 'aa aa b b'],
  ['handshake', { ...OWNERS, shared: true }, 'aa aa a a'],
  ['handshake', { shared: false }, 'ab cd e f'],
  ['modern', {}, 'aa aa a a'],
  ['modern', { ...OWNERS, shared: 'owner' }, 'aa aa b b'],
  ['modern', { ...OWNERS, isPersonal: true }, 'aa aa b b']
]

for (const [era, options, expected] of SHARING) {
  t.test(`who shares a ${era} server with ${JSON.stringify(options)}`, async (t) => {
    const { url } = await host(t, { era }, options)
    const pids = []
    let found = ''
    for (const [user, connect, times] of [['ada', modernCaller, 2], ['ada', sessionCaller, 2], ['bob', modernCaller, 1], ['bob', sessionCaller, 1]]) {
      for (let i = 0; i < times; i++) {
        const { pid, token } = await (await connect(url, as(user))).report()
        if (!pids.includes(pid)) pids.push(pid)
        found += 'abcdef'[pids.indexOf(pid)]
        t.equal(token, options.isPersonal && user)
      }
      found += ' '
    }
    t.equal(found.trim(), expected)
  })
}

t.test('with no owners and no "shared", a handshake server is for sessions alone', async (t) => {
  const { url, pids } = await host(t)
  t.match((await modernCaller(url).call()).error.message, '"shared"')
  await (await sessionCaller(url)).report()
  t.equal(pids().length, 1, 'the session has the process that showed the era')
})

t.test('many calls start one process for each owner, and many shared sessions one', async (t) => {
  const owned = await host(t, {}, OWNERS)
  await Promise.all(Array.from({ length: 90 }, (_, i) => modernCaller(owned.url, as(`user${i % 3}`)).report()))
  t.equal(owned.pids().length, 3)
  const shared = await host(t, {}, { shared: true })
  await Promise.all(Array.from({ length: 30 }, async () => (await sessionCaller(shared.url)).report()))
  t.equal(shared.pids().length, 1)
})

t.test('a function as the first argument', async (t) => {
  t.throws(() => stdioServer(() => {}, { shared: true }), /"shared" must not be true/)

  await t.test('is asked once for a request, and its error stays private', async (t) => {
    const { program, pids } = puppet(t)
    let asked = 0
    const { url } = await serveLegs(t, stdioServer(async ({ headers }) => {
      if (headers['x-user'] === 'eve') throw new Error('secret')
      return { ...program, env: { TOKEN: String(++asked) } }
    }, OWNERS))
    t.equal((await (await sessionCaller(url, as('ada'))).report()).token, '1')
    t.equal(pids().length, 1)
    t.strictSame((await modernCaller(url, as('eve')).call()).error.message, 'Internal error.')
  })

  await t.test('with no owners gives each modern call its own process, and private lists', async (t) => {
    const { url } = await host(t, { era: 'modern' }, { isPersonal: true })
    for (const token of ['a', 'b']) t.equal((await modernCaller(url, { 'x-token': token }).report()).token, token)
    t.equal((await modernCaller(url).request('tools/list')).result.cacheScope, 'private')
  })

  await t.test('lends no token the process of one with more rights', async (t) => {
    const { auth, withScope } = await signIn(t)
    const { url } = await host(t, {}, { isPersonal: true, endpoint: { auth: auth() } })
    for (const scope of ['write', 'read']) t.equal((await modernCaller(url, await withScope(scope)).report()).token, scope)
  })
})

t.test('on a program that all share', async (t) => {
  async function share (t, options) {
    const hosted = await host(t, {}, { ...OWNERS, shared: true, ...options })
    return { ...hosted, ada: modernCaller(hosted.url, as('ada')), bob: modernCaller(hosted.url, as('bob')) }
  }

  await t.test('nobody gets a question or a log while two owners have calls', async (t) => {
    const { ada, bob } = await share(t)
    const waiting = await hold(bob)
    const asking = await ada.start({ send: [LOG], ask: QUESTION }, WANTS_LOGS)
    await asking.ended
    t.match(reportIn(asking.last).answer.error.message, 'no telling whom to ask')
    await ada.report({ release: true })
    await waiting.ended
    t.notMatch(waiting.text + JSON.stringify(asking.messages.slice(0, -1)), /"method":"(notifications\/message|elicitation)/)
  })

  await t.test('a call that was dropped still counts, since the program may go on with it', async (t) => {
    const { ada, bob } = await share(t)
    ;(await hold(ada)).drop()
    await bob.received(({ method }) => method === 'notifications/cancelled')
    t.ok((await bob.report({ ask: QUESTION })).answer.error)
  })

  await t.test('and so does one that has timed out', async (t) => {
    const { ada, bob } = await share(t, { timeout: 1500 })
    t.match((await ada.call({ hold: true })).error.message, 'said nothing')
    t.ok((await bob.report({ ask: QUESTION })).answer.error)
  })

  await t.test('a question that outlives its call does not pass to a later call of another owner', async (t) => {
    const { ada, bob } = await share(t)
    t.equal((await ada.call({ hold: true, send: [{ id: 'late', ...QUESTION }] })).result.resultType, 'input_required')
    const waiting = await hold(bob)
    await bob.report({ release: true })
    t.ok((await bob.received(({ id }) => id === 'late')).error)
    await bob.report({ release: true })
    await waiting.ended
    t.equal(waiting.last.result.resultType, 'complete')
  })

  await t.test('but it passes to an earlier call of its own owner', async (t) => {
    const { ada } = await share(t)
    const waiting = await hold(ada)
    await ada.call({ send: [{ id: 'early', ...QUESTION }] })
    await waiting.ended
    await ada.call({ release: true })
    t.equal(waiting.last.result.resultType, 'input_required')
  })

  await t.test('only its owner can answer a question', async (t) => {
    const { ada, bob } = await share(t)
    const retry = answering(await ada.call({ ask: QUESTION }), accept({ name: 'Ada' }))
    t.equal((await bob.call({}, retry)).error.code, -32602)
    t.equal(reportIn(await ada.call({}, retry)).answer.result.content.name, 'Ada')
  })
})

for (const era of ['handshake', 'modern']) {
  t.test(`hooks, middleware and stats see a call of a shared ${era} server once`, async (t) => {
    let seen
    const passed = []
    const prepare = (server) => {
      seen = record(server.use((call, next) => passed.push(`${call.era} ${call.method}`) && next()))
    }
    const { url, server } = await host(t, { era }, { shared: true, prepare })
    for (const caller of [await sessionCaller(url), modernCaller(url)]) {
      const waiting = await hold(caller)
      t.match(server.stats(), { calls: 1, sessions: 1 })
      await caller.report({ release: true })
      await waiting.ended
    }
    t.strictSame(await seen.ended(5), ['initialize ok', ...Array(4).fill('do ok')])
    t.strictSame(passed, ['handshake initialize', 'handshake tools/call', 'handshake tools/call', 'modern tools/call', 'modern tools/call'])
    t.equal(server.stats().calls, 0)
  })

  t.test(`the parameter headers of a ${era} server's tool are checked`, async (t) => {
    const inputSchema = { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } }
    const { url } = await host(t, { era, tools: [{ name: 'regional', inputSchema }] }, { shared: true })
    const status = async (region) =>
      (await send(url, modern('tools/call', { name: 'regional', arguments: { region: 'eu' } }, { headers: { 'mcp-param-region': region } }))).status
    t.strictSame([await status('eu'), await status('us'), await status()], [200, 400, 400])
  })
}

t.test('a client that leaves before a listen is acknowledged holds nothing', async (t) => {
  const { url } = await host(t, { era: 'modern', on: { 'subscriptions/listen': 'silence' } })
  const { drop } = start(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }))
  const { id } = await modernCaller(url).received(({ method }) => method === 'subscriptions/listen')
  drop()
  t.equal((await modernCaller(url).received(({ method }) => method === 'notifications/cancelled')).params.requestId, id)
})
