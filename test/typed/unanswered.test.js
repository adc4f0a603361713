// Nothing of a handler runs on an answer that the user has not given.
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { accept, answering, CAN_ASK, connectAnswering } from '../support/asking.js'
import { newServer, serve } from '../support/catalog.js'
import { CLIENTS } from '../support/clients.js'
import { open, send, until } from '../support/http.js'
import { handshake, modern, notification, rpc } from '../support/messages.js'
import { shakeHands } from '../support/servers.js'
import { NAME, taskClient, TASKS } from '../support/tasks.js'

const REQUESTS = [['tools/call', { name: 'wipe' }], ['prompts/get', { name: 'wipe' }], ['resources/read', { uri: 'wipe://all' }]]
const AGREED = ['start', 'finally', 'wiped']
const DROPPED = ['start', 'aborted']

/** One careless handler, as a tool, a prompt and a resource. `steps()` takes the lines that ran. */
async function start (t, options) {
  const lines = []
  async function wipe (_args, { elicit, signal }) {
    lines.push('start')
    signal.addEventListener('abort', () => lines.push('aborted'))
    try {
      if ((await elicit('Name?', NAME)).action !== 'accept') return 'kept'
    } catch {
      lines.push('catch')
    } finally {
      lines.push('finally')
    }
    lines.push('wiped')
    return 'wiped'
  }
  const server = newServer({ shutdownGrace: 20, ...options })
    .tool('wipe', { task: true }, wipe).prompt('wipe', {}, wipe).resource('wipe://all', { name: 'wipe' }, wipe)
  async function steps () {
    await nextTurn()
    return lines.splice(0)
  }
  return { server, lines, steps, ...await serve(t, server) }
}

for (const setup of CLIENTS) {
  t.test(`${setup.name}: each line runs once, and only after the answer`, async (t) => {
    const { url, lines, steps } = await start(t, { sessions: {} })
    let answer
    const client = await connectAnswering(t, setup, url, () => lines.push('asked') && answer)
    for (const use of [() => client.callTool({ name: 'wipe' }), () => client.getPrompt({ name: 'wipe' }), () => client.readResource({ uri: 'wipe://all' })]) {
      answer = accept({ name: 'a' })
      await use()
      t.strictSame(await steps(), ['start', 'asked', 'finally', 'wiped'])
      answer = { action: 'decline' }
      await use()
      t.strictSame(await steps(), ['start', 'asked', 'finally'])
    }
  })
}

for (const [method, params] of REQUESTS) {
  const request = (more, capabilities = CAN_ASK) => modern(method, { ...params, ...more }, { capabilities })

  t.test(`${method}: a client that cannot be asked`, async (t) => {
    const [bare, { url, steps }] = [await start(t), await start(t, { sessions: {} })]
    t.equal((await send(bare.url, handshake(method, params))).last.error.code, -32600)
    t.strictSame(await bare.steps(), DROPPED)
    for (const sent of [request({}, {}), { headers: await shakeHands(url), body: rpc(method, params) }]) {
      t.equal((await send(url, sent)).last.error.code, -32021)
      t.strictSame(await steps(), DROPPED)
    }
  })

  t.test(`${method}: a modern retry with a bad answer, with none, and on another instance`, async (t) => {
    const [one, other] = [await start(t), await start(t)]
    const ask = async ({ url }, more) => (await send(url, request(more))).last
    t.equal((await ask(one, answering(await ask(one), accept({ name: 1 })))).error.code, -32602)
    t.strictSame(await one.steps(), DROPPED)

    const again = await ask(one, { requestState: (await ask(one)).result.requestState })
    t.strictSame([again.result.resultType, await one.steps()], ['input_required', ['start']])
    t.equal((await ask(other, answering(again, accept({ name: 'a' })))).result.resultType, 'complete')
    t.strictSame(await other.steps(), AGREED)
    await one.app.close()
    t.strictSame(await one.steps(), ['aborted'])
  })

  t.test(`${method}: a run whose retry never comes is dropped, and a late one runs it anew`, async (t) => {
    const { url, lines, steps } = await start(t, { sessions: { idleTimeout: 50 } })
    const asked = (await send(url, request())).last
    await until(() => lines.includes('aborted'))
    t.strictSame(await steps(), DROPPED)
    await send(url, request(answering(asked, accept({ name: 'a' }))))
    t.strictSame(await steps(), AGREED)
  })

  t.test(`${method}: on a session, a question that ends with no usable answer`, async (t) => {
    const { url, steps } = await start(t, { sessions: {} })
    const headers = await shakeHands(url, { capabilities: CAN_ASK })
    const respond = (json) => (id) => ({ body: `{"jsonrpc":"2.0","id":"${id}","result":${json}}` })
    for (const [next, problem] of [
      [respond('{"action":"accept","content":{"name":1}}'), /^Invalid answer: content\/name must be string/],
      [respond('{"action":"later"}'), /^Invalid answer: action must be/],
      [respond('{"action":"accept","content":{"name":"a","id":9007199254740993}}'), /^Invalid answer: .*content\/id/],
      [() => ({ body: notification('notifications/cancelled', { requestId: 7 }) })],
      [() => ({ method: 'DELETE' })]
    ]) {
      const call = await open(url, { headers, body: rpc(method, params) })
      const { id } = await until(() => call.last)
      await send(url, { headers, ...next(id) })
      await call.ended
      if (problem) t.match(call.last.error, { code: -32602, message: problem })
      t.strictSame(await steps(), DROPPED)
    }
  })
}

t.test('in a task that is answered, cancelled, cannot ask, expires or is shut down', async (t) => {
  const { url, app, lines, steps } = await start(t)
  async function begin (client) {
    const id = (await client.call('wipe')).last.result.taskId
    return [id, Object.keys((await client.reaches(id, 'input_required')).inputRequests)[0]]
  }
  const client = taskClient(url)
  const [id, key] = await begin(client)
  await client.update(id, { [key]: accept({ name: 'a' }) })
  await client.reaches(id, 'completed')
  t.strictSame(await steps(), AGREED)

  await client.cancel((await begin(client))[0])
  t.strictSame(await steps(), DROPPED)

  const mute = taskClient(url, { capabilities: { extensions: { [TASKS]: {} } } })
  await mute.reaches((await mute.call('wipe')).last.result.taskId, 'failed')
  t.strictSame(await steps(), DROPPED)

  await begin(client)
  await app.close()
  t.strictSame(lines, DROPPED)

  const brief = await start(t, { tasks: { ttl: 200 } })
  await taskClient(brief.url).call('wipe')
  await until(() => brief.lines.includes('aborted'))
  t.strictSame(await brief.steps(), DROPPED)
})

t.test('a question that is still open when its handler returns gets no answer', async (t) => {
  const settled = []
  const returns = []
  const server = newServer({ sessions: {} }).use((_call, next) => next()).tool('hasty', { task: true }, async (_args, { elicit }) => {
    const ask = () => elicit('Name?', NAME).finally(() => settled.push('settled'))
    ask()
    await new Promise((resolve) => returns.push(resolve))
    setImmediate(ask)
    return 'gave up'
  })
  const { url } = await serve(t, server)
  const finish = async () => (await until(() => returns.pop()))()

  const call = await open(url, { headers: await shakeHands(url, { capabilities: CAN_ASK }), body: rpc('tools/call', { name: 'hasty' }) })
  await finish()
  await call.ended
  t.equal(call.last.result.content[0].text, 'gave up')

  const ask = async (more) => (await send(url, modern('tools/call', { name: 'hasty', ...more }, { capabilities: CAN_ASK }))).last
  const asked = await ask()
  await finish()
  t.equal((await ask(answering(asked, accept({ name: 'a' })))).result.content[0].text, 'gave up', 'the retry gets the result')

  const client = taskClient(url)
  const { taskId } = (await client.call('hasty')).last.result
  await client.reaches(taskId, 'input_required')
  await finish()
  await client.reaches(taskId, 'completed')
  t.strictSame(settled, [])
})
