// A call that stays keeps all of its HTTP request, so all of it counts against the limits.
import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { open, send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'
import { CAPABLE, NAME, serveTasks, TASK_KINDS } from '../support/tasks.js'

const LARGE = 'x'.repeat(300_000)
const limits = { waitingCallBytes: 200_000, keptRequestBytes: 200_000 }
const OUTSIDE_PARAMS = {
  'white space': (body) => JSON.stringify(body) + ' '.repeat(LARGE.length),
  'an unknown key': (body) => ({ ...body, note: LARGE })
}
const ask = (params) => modern('tools/call', { name: 'ask', ...params }, { capabilities: CAN_ASK })

/** Its tool asks twice. `signals` has one for each run. */
async function serveAsking (t, middleware) {
  const signals = []
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {}, limits, shutdownGrace: 1 })
    .tool('ask', {}, async (_args, { elicit, signal }) => {
      signals.push(signal)
      await elicit('First name?', NAME)
      await elicit('Last name?', NAME)
      return 'done'
    })
  if (middleware) server.use(middleware)
  const { url } = await serveLegs(t, server)
  /** Asks once more, and tells which of the runs have given way. */
  const givenUp = async () => {
    await send(url, ask())
    return signals.map(({ aborted }) => aborted)
  }
  return { url, givenUp }
}

for (const [what, enlarge] of Object.entries(OUTSIDE_PARAMS)) {
  const large = (request) => ({ ...request, body: enlarge(request.body) })

  t.test(`${what} counts for a held call`, async (t) => {
    const { url, givenUp } = await serveAsking(t)
    await send(url, ask())
    await send(url, large(ask()))
    t.strictSame(await givenUp(), [false, true, false])
  })

  t.test(`${what} counts for a call that waits on a session`, async (t) => {
    const { url, givenUp } = await serveAsking(t)
    const headers = await shakeHands(url, { capabilities: CAN_ASK })
    const call = await open(url, large({ headers, body: rpc('tools/call', { name: 'ask' }) }))
    await until(() => call.last)
    t.strictSame(await givenUp(), [true, false])
  })

  t.test(`${what} counts for a listen stream`, async (t) => {
    const { url } = await serveAsking(t)
    const stream = await open(url, large(modern('subscriptions/listen', { notifications: { toolsListChanged: true } })))
    await until(() => stream.text.includes('}'))
    t.match(stream.last.error, { message: 'Subscription limit reached' })
    stream.drop()
  })

  for (const kind of Object.keys(TASK_KINDS)) {
    t.test(`${what} counts for a task of a ${kind} server`, async (t) => {
      const { url } = await serveTasks(t, kind, { limits })
      const { text } = await send(url, large(modern('tools/call', { name: 'work' }, { capabilities: CAPABLE })))
      t.match(text, /limits\.keptRequestBytes/)
    })
  }
}

t.test('arguments that a middleware has left out count for a held call', async (t) => {
  const { url, givenUp } = await serveAsking(t, (call, next) => next({ ...call.params, arguments: {} }))
  await send(url, ask({ arguments: { note: LARGE } }))
  t.strictSame(await givenUp(), [true, false])
})

t.test('a retry counts while its call waits for the next answer', async (t) => {
  const { url, givenUp } = await serveAsking(t)
  const { last } = await send(url, ask())
  await send(url, ask({ ...answering(last, accept({ name: 'Ann' })), _meta: { note: LARGE } }))
  t.strictSame(await givenUp(), [true, false])
})

t.test('an answer on a session counts while its call waits for the next', async (t) => {
  const { url, givenUp } = await serveAsking(t)
  const headers = await shakeHands(url, { capabilities: CAN_ASK })
  const call = await open(url, { headers, body: rpc('tools/call', { name: 'ask' }) })
  const { id } = await until(() => call.last)
  await send(url, { headers, body: { jsonrpc: '2.0', id, result: accept({ name: LARGE }) } })
  await until(() => call.messages.length === 2)
  t.strictSame(await givenUp(), [true, false])
})

for (const kind of Object.keys(TASK_KINDS)) {
  t.test(`a task of a ${kind} server asks again only if there is room for its answers`, async (t) => {
    const server = await serveTasks(t, kind, { limits })
    async function askTwice (name) {
      const { id, run } = await server.begin()
      run.askName().then(run.askName).catch(run.fail)
      const [key] = Object.keys((await server.reaches(id, 'input_required')).inputRequests)
      await server.update(id, { [key]: accept({ name }) })
      return server.reaches(id, ({ status, inputRequests = {} }) => status !== 'working' && !(key in inputRequests))
    }
    const name = 'x'.repeat(80_000)
    const first = await askTwice(name)
    t.equal(first.status, 'input_required')
    t.match(await askTwice(name), { status: 'failed', error: { code: -32603, message: /limits\.keptRequestBytes/ } })
    await server.cancel(first.taskId)
    t.equal((await askTwice(name)).status, 'input_required', 'a task that ends gives the room back')
  })
}
