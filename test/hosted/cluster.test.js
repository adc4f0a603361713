import { stdioServer } from 'fastify-mcp-era/stdio'
import t from 'tap'
import { accept, answering } from '../support/asking.js'
import { send } from '../support/http.js'
import { handshake } from '../support/messages.js'
import { needs, REDIS_SERVER } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { QUESTION, serveLegs } from '../support/servers.js'
import { clusterAt } from '../support/tasks.js'
import { as, modernCaller, OWNERS, puppet, reportIn, sessionCaller, signIn } from './fixture-host.js'

async function twoInstances (t, source, options, auth) {
  const redis = await startRedis(t)
  const start = () => serveLegs(t, stdioServer(source, { ...options, cluster: clusterAt(redis) }), { auth: auth?.() })
  return [await start(), await start()]
}
const callAt = async ({ url }, { headers }) => reportIn((await send(url, handshake('tools/call', { name: 'do' }, { headers }))).last)

t.test('an owner\'s process has one home', needs(REDIS_SERVER), async (t) => {
  const [a, b] = await twoInstances(t, puppet(t).program, { ...OWNERS, shared: 'owner' })
  const [here, there] = [a, b].map(({ url }) => modernCaller(url, as('ada')))
  const reports = await Promise.all([here.report(), there.report()])
  reports.push(await callAt(a, await sessionCaller(b.url, as('ada'))))
  t.equal(new Set(reports.map(({ pid }) => pid)).size, 1)
  t.not((await modernCaller(b.url, as('bob')).report()).pid, reports[0].pid)

  const retry = answering(await here.call({ ask: QUESTION }), accept({ name: 'Ada' }))
  t.equal(reportIn(await there.call({}, retry)).answer.result.content.name, 'Ada', 'either instance takes an answer')

  await a.app.close()
  t.ok((await there.report()).pid, 'the owner is still served when an instance has left')
})

t.test('a function gets a request even for a session\'s call that was relayed', needs(REDIS_SERVER), async (t) => {
  const [a, b] = await twoInstances(t, puppet(t, { era: 'modern' }).personal)
  t.equal((await callAt(b, await sessionCaller(a.url, as('ada')))).token, 'ada')
})

t.test('with a function, each set of rights of an owner has its own process and home', needs(REDIS_SERVER), async (t) => {
  const { auth, withScope } = await signIn(t)
  const { personal, pids } = puppet(t)
  const [a, b] = await twoInstances(t, personal, {}, auth)
  for (const [{ url }, scope] of [[a, 'write'], [b, 'read'], [a, 'read'], [b, 'write']]) {
    t.equal((await modernCaller(url, await withScope(scope)).report()).token, scope)
  }
  t.equal(pids().length, 2)
})
