import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { AUTO, callText, CLIENTS, connect } from '../support/clients.js'
import { refused } from '../support/endpoint.js'
import { send, start, until } from '../support/http.js'
import { handshake, modern, text } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'
import { accept, CAPABLE, errorsOf, NAME, NAME_QUESTION, serveTasks, taskClient, TASKS, UNKNOWN_ID } from '../support/tasks.js'

const info = { name: 'tasks', version: '1' }

async function serve (t, definition, handler, options) {
  const server = typedServer(info, { shutdownGrace: 20, ...options }).tool('work', { task: true, ...definition }, handler)
  const { app, url } = await serveLegs(t, server)
  const client = taskClient(url)
  const begin = async (args, rest) => (await client.call('work', args, rest)).last.result.taskId
  const finish = async (args) => client.reaches(await begin(args), ({ status }) => status !== 'working')
  /** Answers the one question that is open, and gives its key. */
  async function answer (id, response) {
    const [key] = Object.keys((await client.reaches(id, 'input_required')).inputRequests)
    t.equal((await client.update(id, { [key]: response })).last.error, undefined)
    return key
  }
  return { app, server, begin, finish, answer, ...client }
}

t.test('task: true is a plain call for other clients, and "required" refuses them', async (t) => {
  const { url, server, request } = await serve(t, {}, () => 'plain', { capabilities: { extensions: { 'x/y': {} } } })
  server.tool('must', { task: 'required' }, () => 'never').tool('queued', { task: true }, (_args, { handOff }) => handOff(() => t.fail('enqueued')))
  for (const setup of CLIENTS) {
    const client = await connect(t, setup, url)
    t.equal(await callText(client, 'work'), 'plain')
    t.equal(await callText(client, 'queued'), 'Internal error.')
    await t.rejects(callText(client, 'must'), /declares the extension/)
    t.strictSame(Object.keys(client.getServerCapabilities().extensions), setup === AUTO ? [TASKS, 'x/y'] : ['x/y'])
  }
  t.strictSame(Object.keys((await request('tools/list')).last.result.tools[0]), ['name', 'inputSchema'])
  t.equal((await send(url, handshake('tasks/get', { taskId: UNKNOWN_ID }))).last.error.code, -32601)
})

t.test('a server has no tasks until a tool needs them, and its own methods stay', async (t) => {
  const server = typedServer(info).tool('work', { task: false }, () => 'plain').method('tasks/get', {}, () => ({ mine: true }))
  const client = taskClient((await serveLegs(t, server)).url)
  t.equal((await client.request('server/discover')).last.result.capabilities.extensions, undefined)
  t.strictSame([(await client.call()).last.result.content, (await client.cancel(UNKNOWN_ID)).status], [text('plain').content, 404])
  const stream = await client.listen('ignored')
  await stream.ended
  t.strictSame(stream.messages[0].params.notifications, {})
  server.tool('later', { task: true }, () => 'done')
  t.strictSame([(await client.get(UNKNOWN_ID)).mine, (await client.cancel(UNKNOWN_ID)).last.error.code], [true, -32602])
})

t.test('bad options and params', async (t) => {
  t.throws(() => typedServer(info, { tasks: { ttl: 0 } }), /"ttl" of "tasks" must be whole milliseconds/)
  t.throws(() => typedServer(info, { tasks: true }), /"tasks" of typedServer must be an object/)
  t.throws(() => typedServer(info).tool('a', { task: 'optional' }, () => ''), /true, false or "required"/)
  const client = await serveTasks(t, 'typed')
  refused(t, await client.request('tasks/get', { taskId: 1 }), 200, -32602, /taskId must be string/)
  refused(t, await client.update(UNKNOWN_ID), 200, -32602, /inputResponses must be object/)
})

t.test('arguments, visibility, scopes, confirm and prepare come before the task', async (t) => {
  const seen = []
  const prepare = async (args, { elicit }) => ({ ...args, ...(await elicit('Name?', NAME).catch(() => ({}))).content })
  const input = { type: 'object', properties: { count: { type: 'integer' } } }
  const client = await serve(t, { input, confirm: 'Sure?', prepare }, (given) => `${seen.push(given)}`, { tasks: { max: 1 } })
  client.server.tool('hidden', { task: true, visible: () => false }, () => '').tool('scoped', { task: true, scopes: ['a'] }, () => '')
  t.match((await client.call('work', { count: 'x' })).last.result, { isError: true, taskId: undefined })
  t.strictSame([(await client.call('hidden')).last.error.code, (await client.call('scoped')).status], [-32602, 403])

  const call = async (retry) => (await client.call('work', { count: 1 }, retry)).last.result
  const retry = ({ inputRequests, requestState }, response) => call({ requestState, inputResponses: { [Object.keys(inputRequests)[0]]: response } })
  t.match(await retry(await call(), { action: 'decline' }), { isError: true, taskId: undefined })
  const second = await retry(await call(), accept({}))
  t.equal(Object.values(second.inputRequests)[0].params.message, 'Name?')
  await client.reaches((await retry(second, accept({ name: 'Ann' }))).taskId, 'completed')
  t.strictSame(seen, [{ count: 1, name: 'Ann' }])
})

t.test('elicit waits with no second run, and an answer that does not fit leaves it open', async (t) => {
  let runs = 0
  const client = await serve(t, {}, async (_args, { elicit, sendLog }) => {
    runs++
    await sendLog('error', 'goes nowhere')
    return JSON.stringify([await elicit('Name?', NAME), await elicit('Name?', NAME), await elicit('Open it', 'https://example.com/')])
  })
  const id = await client.begin({}, { _meta: { 'io.modelcontextprotocol/logLevel': 'debug' } })
  const [key] = Object.keys((await client.reaches(id, 'input_required')).inputRequests)
  for (const wrong of [accept({ name: 1 }), { action: 'accept' }]) refused(t, await client.update(id, { [key]: wrong }), 200, -32602, /Invalid answer/)
  for (const wrong of [null, accept('Ann')]) refused(t, await client.update(id, { [key]: wrong }), 200, -32602, /must be a result/)
  const keys = [await client.answer(id, accept({ name: 'Ann', more: 1 })), await client.answer(id, { action: 'cancel' }), await client.answer(id, { action: 'accept' })]
  const { result } = await client.reaches(id, 'completed')
  t.strictSame(JSON.parse(result.content[0].text), [accept({ name: 'Ann' }), { action: 'cancel' }, { action: 'accept' }])
  t.strictSame([runs, new Set(keys).size], [1, 3])

  const mute = taskClient(client.url, { capabilities: { extensions: CAPABLE.extensions } })
  t.equal((await mute.reaches((await mute.call()).last.result.taskId, 'failed')).error.code, -32021)
})

t.test('a returned input_required runs the handler again, with its earlier answers', async (t) => {
  const sample = { method: 'sampling/createMessage', params: { messages: [], maxTokens: 1 } }
  const rounds = [{ next: NAME_QUESTION }, { next: sample }, undefined, { next: { method: 'roots/list' } }]
  const seen = []
  const client = await serve(t, {}, async (_args, { elicit, inputResponses, requestState = '0' }) => {
    const { content } = await elicit('First?', NAME)
    seen.push(inputResponses?.next)
    const round = Number(requestState)
    return round < rounds.length ? { resultType: 'input_required', inputRequests: rounds[round], requestState: `${round + 1}` } : content.name
  })
  const id = await client.begin()
  await client.answer(id, accept({ name: 'Ann' }))
  const answers = [accept({ name: 'Bo' }), { role: 'assistant', model: 'm', content: text('a').content[0] }, { roots: [{ uri: 'file:///' }] }]
  const keys = new Set()
  for (const response of answers) {
    const [key] = Object.keys((await client.reaches(id, 'input_required')).inputRequests)
    refused(t, await client.update(id, { [key]: { roots: [{}] } }), 200, -32602, /must be a result/)
    keys.add(await client.answer(id, response))
  }
  t.equal((await client.reaches(id, 'completed')).result.content[0].text, 'Ann')
  t.strictSame([seen, keys.size], [[undefined, answers[0], answers[1], undefined, answers[2]], 3])
})

t.test('results are checked and errors are masked, as for a plain call', async (t) => {
  const HANDLERS = {
    fits: () => ({ structuredContent: { name: 'Ann' } }),
    misfits: () => ({ structuredContent: { name: 1 } }),
    throws: () => { throw new Error('secret') },
    exposes: () => { throw Object.assign(new Error('Shown'), { expose: true }) },
    forbidden: () => { throw new JsonRpcError(-32042, 'secret') },
    empty: () => ({ resultType: 'input_required' })
  }
  const client = await serve(t, { output: NAME }, ({ how }) => HANDLERS[how]())
  const plain = taskClient(client.url, { capabilities: {} })
  for (const how of Object.keys(HANDLERS)) {
    const { result: { _meta, ...result } = {}, error } = (await plain.call('work', { how })).last
    const task = await client.finish({ how })
    t.strictSame([task.status, task.result ?? task.error], error ? ['failed', error] : ['completed', result], how)
  }
  t.equal(errorsOf(client).length, 10)
})

t.test('progress with no message is shown as numbers', async (t) => {
  const client = await serveTasks(t, 'typed')
  const { id, run: { context } } = await client.begin()
  for (const [args, shown] of [[[1], '1'], [[2, 5], '2 of 5']]) {
    await context.progress(...args)
    t.ok(await client.reaches(id, ({ statusMessage }) => statusMessage === shown))
  }
})

t.test('a task does not run if its client has left or the app has closed before it was made', async (t) => {
  const waiting = []
  const outcomes = []
  const ran = []
  const client = await serve(t, { prepare: (args) => args.wait ? new Promise((resolve) => waiting.push(() => resolve(args))) : args }, (args) => `${ran.push(args)}`)
  client.server.addHook('onCallEnd', ({ outcome }) => outcomes.push(outcome))
  const { drop } = start(client.url, modern('tools/call', { name: 'work', arguments: { wait: true } }, { capabilities: CAPABLE }))
  await until(() => waiting[0])
  drop()
  await until(() => outcomes.includes('cancelled'))
  waiting[0]()
  await client.finish({})
  const interrupted = client.call('work', { wait: true })
  await until(() => waiting[1])
  await client.app.close()
  waiting[1]()
  // A task's work begins one turn after it is made.
  await nextTurn().then(() => nextTurn())
  t.strictSame([(await interrupted).status, ran], [503, [{}]])
})

t.test('a hand-off whose queue fails ends the task as a failed tool', async (t) => {
  const client = await serve(t, {}, (_args, { handOff }) => handOff(async () => { throw new Error('secret') }))
  t.strictSame((await client.finish()).result, { ...text('Internal error.'), isError: true, resultType: 'complete' })
})
