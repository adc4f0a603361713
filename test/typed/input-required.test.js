// A handler that returns `input_required` itself.
import t from 'tap'
import { CAN_ASK } from '../support/asking.js'
import { loggedErrors, newServer, serve } from '../support/catalog.js'
import { open, send, until } from '../support/http.js'
import { initialize, modern, notification, rpc, text, VERSION } from '../support/messages.js'
import { shakeHands } from '../support/servers.js'
import { NAME, taskClient } from '../support/tasks.js'

const asking = (method, params) => ({ inputRequests: { it: { method, params } } })
const form = (requestedSchema) => asking('elicitation/create', { message: 'Which?', requestedSchema })

t.test('what no client could read is the handler\'s error, and is never sent', async (t) => {
  const server = newServer({ sessions: {} }).tool('work', { task: true }, (fields) => ({ resultType: 'input_required', ...fields }))
  const ask = await serve(t, server)
  const headers = await shakeHands(ask.url, { capabilities: CAN_ASK })
  const client = taskClient(ask.url)
  for (const [fields, problem] of [
    [{ inputRequests: [], requestState: 'a' }, 'must be an object'],
    [{ ...form(NAME), requestState: 1 }, 'requestState a string'],
    [{ inputRequests: { it: null } }, 'can ask only for'],
    [asking('ping'), 'can ask only for'],
    [asking('roots/list', []), 'params of roots/list'],
    [asking('sampling/createMessage', { messages: [] }), 'params of sampling/createMessage'],
    [asking('elicitation/create', { requestedSchema: NAME }), 'params of elicitation/create'],
    [asking('elicitation/create', { message: 'Go', mode: 'url', url: '/in' }), 'params of elicitation/create'],
    [form(), 'params of elicitation/create'],
    [form({ type: 'object', properties: { nested: NAME } }), 'params of elicitation/create']
  ]) {
    const params = { name: 'work', arguments: fields }
    for (const request of [modern('tools/call', params, { capabilities: CAN_ASK }), { headers, body: rpc('tools/call', params) }]) {
      t.strictSame((await ask(request)).messages.map(({ error }) => error?.code), [-32603])
    }
    t.equal((await client.reaches((await client.call('work', fields)).last.result.taskId, 'failed')).error.code, -32603)
    t.match(loggedErrors({ lines: ask.app.lines.splice(0) }), [problem, problem, problem])
  }
})

t.test('a client of 2025-06-18 gets its forms in its own revision\'s way', async (t) => {
  const properties = { many: { type: 'array', items: { type: 'string', enum: ['a', 'b'] } }, one: { type: 'string', oneOf: [{ const: 'c', title: 'C' }] } }
  const server = newServer({ sessions: {} }).tool('pick', {}, (_args, { inputResponses }) =>
    inputResponses ? JSON.stringify(inputResponses.it) : { resultType: 'input_required', ...form({ type: 'object', properties }) })
  const { url } = await serve(t, server)
  const begun = await send(url, { body: initialize('2025-06-18', { elicitation: {} }) })
  const headers = { [VERSION]: '2025-06-18', 'mcp-session-id': begun.headers['mcp-session-id'] }
  for (const [result, got] of [
    [{ action: 'accept', content: { 'many.b': true, one: 'c' } }, { action: 'accept', content: { many: ['b'], one: 'c' } }],
    [{ action: 'decline' }, { action: 'decline' }]
  ]) {
    const call = await open(url, { headers, body: rpc('tools/call', { name: 'pick' }) })
    const { id, params } = await until(() => call.last)
    t.strictSame(params.requestedSchema.properties, {
      'many.a': { type: 'boolean', title: 'many: a', default: false },
      'many.b': { type: 'boolean', title: 'many: b', default: false },
      one: { type: 'string', enum: ['c'], enumNames: ['C'] }
    })
    await send(url, { headers, body: { jsonrpc: '2.0', id, result } })
    await call.ended
    t.strictSame(JSON.parse(call.last.result.content[0].text), got)
  }
})

t.test('with no question, a session runs the handler again after a pause, for ten minutes', async (t) => {
  const startedAt = []
  const server = newServer({ sessions: {} }).tool('poll', {}, ({ runs }) =>
    startedAt.push(performance.now()) === runs ? 'ready' : { resultType: 'input_required', requestState: 'not yet' })
  const { url } = await serve(t, server)
  const headers = await shakeHands(url)
  const poll = (runs) => send(url, { headers, body: rpc('tools/call', { name: 'poll', arguments: { runs } }) })
  t.strictSame((await poll(3)).last.result, text('ready'))
  t.ok(startedAt[2] - startedAt[0] > 450)

  startedAt.length = 0
  const cancelled = poll()
  await until(() => startedAt.length > 0)
  await send(url, { headers, body: notification('notifications/cancelled', { requestId: 7 }) })
  await cancelled
  const runs = startedAt.length
  t.strictSame((await poll(runs + 3)).last.result, text('ready'), 'a cancelled call takes no more turns')

  startedAt.length = 0
  const endless = poll()
  await until(() => startedAt.length > 0)
  const { now } = Date
  t.capture(Date, 'now', () => now() + 10 * 60_000)
  t.match((await endless).last.error, { code: -32603, message: 'was not ready' })
})

t.test('a tool cannot pass its own result for a task', async (t) => {
  const output = { type: 'object', properties: { shown: { type: 'string' } } }
  const ask = await serve(t, newServer().tool('work', { output }, () => ({ resultType: 'task', structuredContent: { secret: 1 } })))
  const { last, text } = await taskClient(ask.url).call()
  t.match(last.result, { resultType: 'complete', isError: true })
  t.notMatch(text, 'secret')
})

t.test('the fields of a retry must have their types, and only some methods can ask', async (t) => {
  const server = newServer({ exposeErrors: true }).tool('work', {}, () => 'ran').method('own/ask', {}, (_params, { elicit }) => elicit('Name?', NAME))
  const ask = await serve(t, server)
  for (const [fields, message] of [[{ inputResponses: 1 }, 'inputResponses must be object'], [{ requestState: 1 }, 'requestState must be string']]) {
    t.match((await ask(modern('tools/call', { name: 'work', ...fields }))).last.error, { code: -32602, message })
  }
  t.match((await ask(modern('own/ask', {}, { capabilities: CAN_ASK }))).last.error, { code: -32603, message: 'Only tools/call' })
})
