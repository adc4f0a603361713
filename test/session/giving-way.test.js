// Which session ends when a new one needs its room.
import { McpServer } from '@modelcontextprotocol/server'
import fc from 'fast-check'
import Fastify from 'fastify'
import t from 'tap'
import { z } from 'zod'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { loggingApp, refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { initialize, rpc, text } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

const owner = ({ headers }) => headers['x-user']
const as = (user) => ({ headers: { 'x-user': user } })
const from = (address) => ({ headers: { 'x-forwarded-for': address } })
const wait = rpc('tools/call', { name: 'wait', _meta: { progressToken: 'p' } })

async function statuses (url, ...sessions) {
  const found = []
  for (const headers of sessions) found.push((await send(url, { headers, body: rpc('ping') })).status)
  return found
}

async function beginMany (url, count, options) {
  const sessions = []
  while (sessions.length < count) sessions.push(await shakeHands(url, options))
  return sessions
}

for (const kind of ['sdk', 'typed, sessions']) {
  t.test(`${kind}: with no owners, an address that opens many sessions ends only its own`, async (t) => {
    const { url } = await serveLegs(t, KINDS[kind](newProbe(), { sessions: { max: 5 } }), { app: loggingApp({ trustProxy: true }) })
    const others = [await shakeHands(url, from('192.0.2.1')), await shakeHands(url, from('192.0.2.2'))]
    const many = await beginMany(url, 12, from('192.0.2.3'))
    t.strictSame(await statuses(url, ...others, ...many.slice(-4)), [200, 200, 404, 200, 200, 200])

    for (const headers of many.slice(-3)) await open(url, { method: 'GET', headers })
    refused(t, await send(url, { ...from('192.0.2.3'), body: initialize() }), 503, -32603, /sessions\.max /)
    t.strictSame(await statuses(url, ...others), [200, 200], 'even if all of its own are in use')
  })
}

t.test('an owner whose sessions are all in use is told of its cap', async (t) => {
  const { url } = await serveLegs(t, KINDS.sdk(newProbe(), { sessions: { owner, maxPerOwner: 1 } }))
  await open(url, { method: 'GET', headers: await shakeHands(url, as('a')) })
  refused(t, await send(url, { ...as('a'), body: initialize() }), 503, -32603, /sessions\.maxPerOwner/)
})

t.test('of sessions whose clients have all left a call running, the longest idle gives way', async (t) => {
  const { url } = await serveLegs(t, KINDS['typed, sessions'](newProbe(), { sessions: { max: 40 }, shutdownGrace: 1 }))
  const sessions = await beginMany(url, 40)
  for (const headers of sessions) (await open(url, { headers, body: wait })).drop()
  await shakeHands(url)
  t.strictSame(await statuses(url, ...sessions.slice(0, 2)), [404, 200])
})

t.test('a caller\'s running call is spared ahead of another\'s idle session, but not of another\'s call', async (t) => {
  const { url } = await serveLegs(t, KINDS['typed, sessions'](newProbe(), { sessions: { owner, max: 3, maxPerOwner: 3 }, shutdownGrace: 1 }))
  const leaveCall = async (user) => {
    const headers = await shakeHands(url, as(user))
    ;(await open(url, { headers, body: wait })).drop()
    return headers
  }
  const [other, own, idle] = [await leaveCall('b'), await leaveCall('a'), await shakeHands(url, as('c'))]
  await leaveCall('a')
  t.strictSame(await statuses(url, idle), [404])
  await shakeHands(url, as('a'))
  t.strictSame(await statuses(url, own, other), [404, 200])
})

t.test('whatever sessions do, the one that gives way is the first by the documented order', async () => {
  const step = fc.record({
    user: fc.constantFrom('a', 'b', 'c'),
    which: fc.option(fc.nat(3), { freq: 2 }),
    action: fc.constantFrom('ping', 'listen', 'call')
  })
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 25 }), async (steps) => {
    const ended = []
    const server = KINDS['typed, sessions'](newProbe(), { sessions: { owner, max: 4, maxPerOwner: 2 }, shutdownGrace: 1 })
    server.addHook('onSessionEnd', ({ id }) => ended.push(id))
    let unclosed = 0
    const app = Fastify().register(mcpEra, server.legs).addHook('onRequest', async (_request, { raw }) => {
      unclosed++
      raw.on('close', () => unclosed--)
    })
    const url = `${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`
    let all = []

    async function use (session, action) {
      const { headers, stream } = session
      if (action === 'ping') await send(url, { headers, body: rpc('ping') })
      if (action === 'call') (await open(url, { headers, body: wait })).drop()
      if (action === 'listen') {
        stream?.drop()
        session.stream = stream ? undefined : await open(url, { method: 'GET', headers })
      }
      session.isCalling ||= action === 'call'
      await until(() => unclosed === all.filter(({ stream }) => stream).length)
      all = [...all.filter((other) => other !== session), session]
    }

    async function begin (user) {
      const own = all.filter((session) => session.user === user)
      const rank = (session) => 2 * session.isCalling + (session.user !== user)
      const [first] = (own.length === 2 ? own : all).filter(({ stream }) => !stream).sort((a, b) => rank(a) - rank(b))
      const isFull = own.length === 2 || all.length === 4
      const { status, headers: { 'mcp-session-id': id } } = await send(url, { ...as(user), body: initialize() })
      if (isFull && first === undefined) return status === 503 && ended.length === 0
      all = [...all.filter((session) => !isFull || session !== first), { id, user, isCalling: false, headers: { 'x-user': user, 'mcp-session-id': id } }]
      return ended.splice(0).join() === (isFull ? first.id : '')
    }

    try {
      for (const { user, which, action } of steps) {
        if (all[which] !== undefined) await use(all[which], action)
        else if (!await begin(user)) return false
      }
    } finally {
      await app.close()
    }
  }), { seed: 16, numRuns: 8 })
})

const info = { name: 'heavy', version: '1' }
const newSchema = () => z.object({ query: z.string(), tags: z.array(z.string()).default([]), range: z.object({ from: z.string() }) })

/** Each makes a server of about a megabyte, in a way that the others do not show. */
const HEAVY = {
  'schemas, made after an await': async () => {
    await null
    const server = new McpServer(info)
    for (let index = 0; index < 80; index++) server.registerTool(`search${index}`, { inputSchema: newSchema() }, () => text(''))
    return server
  },
  'data that only a handler holds': () => {
    const rows = Array(2 ** 17).fill(0.5)
    const server = new McpServer(info)
    server.registerTool('count', {}, () => text(rows.length))
    return server
  }
}

for (const [what, factory] of Object.entries(HEAVY)) {
  t.test(`servers that are heavy with ${what} give way at liveServerBytes`, async (t) => {
    const server = sdkServer(factory, { limits: { liveServerBytes: 6 * 2 ** 20 } })
    const { url } = await serveLegs(t, server)
    const sessions = await beginMany(url, 15)
    t.strictSame(await statuses(url, sessions[0], sessions.at(-1)), [404, 200])
    t.ok(server.stats().sessions < 10, `${server.stats().sessions} stay`)

    const busy = []
    const refusal = await until(async () => {
      const answer = await send(url, { body: initialize() })
      if (answer.status !== 200) return answer
      busy.push({ 'mcp-session-id': answer.headers['mcp-session-id'] })
      await open(url, { method: 'GET', headers: busy.at(-1) })
    })
    refused(t, refusal, 503, -32603, /limits\.liveServerBytes/)
    t.strictSame(await statuses(url, ...busy), busy.map(() => 200))
  })
}

t.test('one server always fits, however heavy it is', async (t) => {
  const { url } = await serveLegs(t, KINDS.sdk(newProbe(), { limits: { liveServerBytes: 1 } }))
  t.strictSame(await statuses(url, ...await beginMany(url, 2)), [404, 200])
})

t.test('the idle sessions of one endpoint do not keep liveServerBytes from another', async (t) => {
  const serve = () => serveLegs(t, sdkServer(HEAVY['schemas, made after an await'], { limits: { liveServerBytes: 12 * 2 ** 20 } }))
  const [crowded, other] = [await serve(), await serve()]
  await beginMany(crowded.url, 15)
  t.strictSame(await statuses(other.url, ...await beginMany(other.url, 3)), [200, 200, 200])
})
