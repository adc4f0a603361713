// Seeded runs of damaged and made-up text against what reads a client's ids and credentials.
import fc from 'fast-check'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { open, send } from '../support/http.js'
import { guarded, startIssuer } from '../support/issuer.js'
import { modern, rpc, text } from '../support/messages.js'
import { oldFactory } from '../support/old-server.js'
import { needs } from '../support/process.js'
import { eventIds, startRedis } from '../support/redis.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'
import { CAPABLE, clusterAt, errorsOf, serveTasks } from '../support/tasks.js'

const RUNS = { seed: 16, numRuns: 100 }
const headerText = fc.string({ unit: fc.oneof(fc.integer({ min: 32, max: 126 }), fc.integer({ min: 128, max: 255 })).map((code) => String.fromCharCode(code)) })
const anyText = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('__proto__', '*', '.', '\0', '\ud800', '\r\n', 'x'.repeat(5000)))

/** Text near to a sound one, with a stretch replaced or the end cut off, and text that has nothing of it. */
function unlike (sound, noise) {
  const at = fc.nat(sound.length)
  return fc.oneof(
    fc.tuple(at, fc.nat(3), noise).map(([start, count, added]) => sound.slice(0, start) + added + sound.slice(start + count)),
    at.map((end) => sound.slice(0, end)),
    fc.tuple(at, fc.constantFrom(...'0af-.')).map(([index, character]) => sound.slice(0, index) + character + sound.slice(index + 1)),
    noise
  ).filter((candidate) => candidate.trim() !== sound)
}

t.test('any requests of a stream that is lost get their errors', async (t) => {
  const { url } = await serveLegs(t, KINDS.sdk(newProbe()))
  const [own, other] = [await shakeHands(url), await shakeHands(url)]
  const ids = fc.uniqueArray(fc.oneof(fc.string({ unit: 'binary' }), fc.maxSafeInteger()), { minLength: 1 })
  await fc.assert(fc.asyncProperty(ids, async (pending) => {
    const [first] = eventIds(await send(url, { headers: own, body: pending.map((id) => rpc('ping', {}, id)) }))
    const { messages } = await send(url, { method: 'GET', headers: { ...other, 'last-event-id': first } })
    return JSON.stringify(messages.map(({ id, error }) => error && id)) === JSON.stringify(pending)
  }), RUNS)
})

for (const [where, options] of [['alone', {}], ['on Redis', needs('redis-server')]]) {
  const clusterFor = async (t) => where === 'alone' ? undefined : clusterAt(await startRedis(t), 5000)

  t.test(`${where}: any Last-Event-ID gets a stream or 204, and nothing of another session`, options, async (t) => {
    const probe = Object.assign(newProbe(), { run: () => text('private') })
    const { url, app } = await serveLegs(t, KINDS.sdk(probe, { cluster: await clusterFor(t) }))
    const [own, other] = [await shakeHands(url), await shakeHands(url)]
    const [sound] = eventIds(await send(url, { headers: own, body: rpc('tools/call', { name: 'run' }) }))
    const resume = (headers, id) => open(url, { method: 'GET', headers: { ...headers, 'last-event-id': id } })
    const listing = fc.oneof(fc.json(), fc.array(fc.jsonValue()).map(JSON.stringify))
      .map((json) => sound.replace(/\.[^.]*/, `.${Buffer.from(json).toString('base64url')}`))
    const answers = []
    await fc.assert(fc.asyncProperty(fc.oneof(unlike(sound, headerText), listing, headerText.map((rest) => `standing.${rest}`)), async (id) => {
      const answer = await resume(other, id)
      return answers.push(answer) && [200, 204].includes(answer.status)
    }), RUNS)
    await send(url, { method: 'DELETE', headers: other })
    await Promise.all(answers.map(({ ended }) => ended))
    const messages = answers.flatMap((answer) => answer.messages).filter(({ method }) => !method?.endsWith('/list_changed'))
    t.ok(messages.length > 0)
    t.strictSame(messages.filter(({ id, error }) => error?.code !== -32603 || !(typeof id === 'string' || Number.isSafeInteger(id))), [])
    const resumed = await resume(own, sound)
    await resumed.ended
    t.strictSame([resumed.last.result, errorsOf({ app })], [text('private'), []])
  })

  t.test(`${where}: no other requestState reaches a held call, or runs it again`, options, async (t) => {
    const probe = {}
    const { url, app } = await serveLegs(t, sdkServer(oldFactory(probe), { shared: true, cluster: await clusterFor(t) }))
    const call = async (params) => (await send(url, modern('tools/call', { name: 'ask', ...params }, { capabilities: CAN_ASK }))).last
    const retry = answering(await call(), accept({ name: 'a' }))
    await fc.assert(fc.asyncProperty(fc.oneof(unlike(retry.requestState, anyText), fc.jsonValue({ maxDepth: 1 })), async (requestState) =>
      (await call({ ...retry, requestState })).error?.code === -32602), RUNS)
    t.match((await call({ ...retry, requestState: null })).error, { code: -32602, message: 'params/requestState must be string' })
    const last = await call(answering(await call(retry), accept({ name: 'b' })))
    t.strictSame([last.result.content, probe.runs, errorsOf({ app })], [text('a,b').content, 1, []])
  })

  for (const kind of ['typed', 'sdk']) {
    t.test(`${where}, ${kind}: no other id reaches a task`, options, async (t) => {
      const served = await serveTasks(t, kind, { cluster: await clusterFor(t) })
      const { id, run } = await served.begin()
      const methods = fc.constantFrom('tasks/get', 'tasks/update', 'tasks/cancel')
      await fc.assert(fc.asyncProperty(methods, fc.oneof(unlike(id, anyText), fc.jsonValue({ maxDepth: 1 })), async (method, taskId) => {
        const headers = typeof taskId === 'string' && { 'mcp-name': `=?base64?${Buffer.from(taskId).toString('base64')}?=` }
        const { last } = await send(served.url, modern(method, { taskId, inputResponses: {} }, { capabilities: CAPABLE, headers }))
        // Half of a surrogate pair has no UTF-8, so no header can repeat it.
        return last.error?.code === (headers && !taskId.isWellFormed() ? -32020 : -32602)
      }), RUNS)
      t.strictSame([(await served.get(id)).status, run.signal.aborted, errorsOf(served)], ['working', false, []])
    })
  }
}

t.test('any other Authorization header gets 401 with a challenge', async (t) => {
  const issuer = await startIssuer(t)
  const { app, call, seen } = await guarded({ issuer: issuer.url })
  const token = await issuer.sign()
  t.equal((await call(token)).statusCode, 200)
  const [head, claims, signature] = token.split('.')
  const part = fc.oneof(fc.json(), fc.record({ alg: fc.constantFrom('none', 'HS256', 'ES256', 'RS256', 1), kid: fc.jsonValue(), crit: fc.jsonValue() }, { requiredKeys: ['alg'] }).map(JSON.stringify))
    .map((json) => Buffer.from(json).toString('base64url'))
  const headers = fc.oneof(
    // The signature stays whole: Base64 has several spellings of one, and each is as good.
    unlike(`Bearer ${head}.${claims}`, headerText).map((start) => `${start}.${signature}`),
    unlike(`Bearer ${head}.${claims}.`, headerText),
    part.map((other) => `Bearer ${other}.${claims}.${signature}`),
    part.map((other) => `Bearer ${head}.${other}.${signature}`)
  ).filter((header) => header.replace(/^bearer +/i, '') !== token)
  await fc.assert(fc.asyncProperty(headers, async (authorization) => {
    const { statusCode, headers, body } = await call(undefined, { authorization })
    return statusCode === 401 && headers['www-authenticate'].startsWith('Bearer ') && !body.includes(signature)
  }), { ...RUNS, numRuns: 300 })
  t.strictSame([seen.length, errorsOf({ app })], [1, []])
})
