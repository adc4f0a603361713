// A call that reaches another instance than its home behaves as it would at the home.
import { once } from 'node:events'
import { McpServer, ProtocolError } from '@modelcontextprotocol/server'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { accept, answering, CAN_ASK } from '../support/asking.js'
import { record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { modern, notification, rpc, text } from '../support/messages.js'
import { NAME_FORM } from '../support/old-server.js'
import { needs } from '../support/process.js'
import { startRedis, warnings } from '../support/redis.js'
import { serveLegs, shakeHands } from '../support/servers.js'
import { clusterAt } from '../support/tasks.js'

const redisNeeded = needs('redis-server')
const info = { name: 'test', version: '1' }
const textOf = ({ last }) => last.result?.content[0].text ?? last

async function startPair (t, makeServer) {
  const redis = await startRedis(t)
  const start = async () => {
    const server = makeServer({ cluster: clusterAt(redis, 5000), sessions: { owner: () => 'ann' } })
    return { server, ...await serveLegs(t, server) }
  }
  return [await start(), await start()]
}

/** Each has the tools `run`, which is `probe.run`, and `other`, and a resource that refuses. */
const typed = (probe) => (options) => typedServer(info, options)
  .tool('run', {}, (_args, { signal, progress }) => probe.run({ signal, progress }))
  .tool('other', {}, () => 'other')
  .resource('test://no', { name: 'no' }, () => { throw new JsonRpcError(4001, 'Not yours', { why: 1 }) })

const sdk = (probe) => (options) => sdkServer(() => {
  const mcp = new McpServer(info)
  mcp.registerTool('run', {}, ({ mcpReq: { signal, notify } }) => probe.run({
    signal,
    progress: (progress) => notify({ method: 'notifications/progress', params: { progressToken: 'p', progress } })
  }))
  mcp.registerTool('other', {}, () => text('other'))
  mcp.registerResource('no', 'test://no', {}, () => { throw new ProtocolError(4001, 'Not yours', { why: 1 }) })
  return mcp
}, { ...options, shared: 'owner' })

async function inSession ({ url }) {
  const headers = await shakeHands(url)
  return (method, params) => ({ headers, body: rpc(method, params, 1) })
}

async function onOwnersServer ({ url }) {
  await send(url, modern('tools/list'))
  return modern
}

const WAYS = {
  'a typed session': [typed, inSession],
  'an SDK session': [sdk, inSession],
  'an owner\'s server': [sdk, onOwnersServer]
}

for (const [way, [kind, settle]] of Object.entries(WAYS)) {
  const begin = async (t) => {
    const probe = { run: () => text('ran') }
    const [home, receiver] = await startPair(t, kind(probe))
    const request = await settle(home)
    return { probe, home, receiver, request, run: request('tools/call', { name: 'run', _meta: { progressToken: 'p' } }) }
  }

  t.test(`${way}: middleware runs once, on the instance that received the call`, redisNeeded, async (t) => {
    const { probe, home, receiver, request, run } = await begin(t)
    const steps = []
    for (const [name, { server }] of Object.entries({ home, receiver })) {
      server.use(async ({ params, request }, next) => {
        steps.push(`${name} ${request.method}`)
        if (params.name === 'own') return text('own')
        const result = await next(params.name === 'alias' ? { name: 'other' } : undefined)
          .catch(({ code, data }) => { throw new JsonRpcError(code + 1, name, data) })
        return text(`${name}(${result.content[0].text})`)
      })
    }
    probe.run = async ({ progress }) => {
      steps.push('handler')
      await progress(1)
      return text('ran')
    }
    t.match((await send(receiver.url, run)).messages, [{ params: { progress: 1 } }, { result: text('receiver(ran)') }])
    t.equal(textOf(await send(home.url, run)), 'home(ran)')
    t.strictSame(steps, ['receiver POST', 'handler', 'home POST', 'handler'])

    t.equal(textOf(await send(receiver.url, request('tools/call', { name: 'alias' }))), 'receiver(other)')
    t.equal(textOf(await send(receiver.url, request('tools/call', { name: 'own' }))), 'own')
    const { last } = await send(receiver.url, request('resources/read', { uri: 'test://no' }))
    t.strictSame(last.error, { code: 4002, message: 'receiver', data: { why: 1 } })
    t.strictSame(steps.slice(4), Array(3).fill('receiver POST'))
  })

  t.test(`${way}: a middleware that answers without waiting stops the handler`, redisNeeded, async (t) => {
    const { probe, receiver, run } = await begin(t)
    receiver.server.use((_call, next) => Promise.race([next(), until(() => probe.signal).then(() => text('too slow'))]))
    probe.run = ({ signal }) => {
      probe.signal = signal
      return once(signal, 'abort')
    }
    t.strictSame(textOf(await send(receiver.url, run)), 'too slow')
    t.ok(await until(() => probe.signal.aborted))
  })

  t.test(`${way}: a cancellation reaches the handler and the middleware`, redisNeeded, async (t) => {
    const { probe, receiver, run } = await begin(t)
    const seen = record(receiver.server)
    receiver.server.use((_call, next) => next().catch((error) => { throw (probe.error = error) }))
    probe.run = async ({ signal, progress }) => {
      probe.signal = signal
      await Promise.all([once(signal, 'abort'), progress(1)])
      await progress(2)
      return text('late')
    }
    const call = await open(receiver.url, run)
    await until(() => call.last)
    if (settle === onOwnersServer) call.drop()
    else await send(receiver.url, { headers: run.headers, body: notification('notifications/cancelled', { requestId: 1 }) })
    await until(() => probe.signal.aborted && probe.error)
    t.strictSame([await seen.ended(), probe.error.code, call.messages.length], [['run cancelled'], -32800, 1])
  })

  t.test(`${way}: hooks get what was thrown, and the client does not`, redisNeeded, async (t) => {
    const { probe, home, receiver, run } = await begin(t)
    const seen = record(receiver.server)
    probe.run = () => { throw new Error('secret') }
    t.equal(textOf(await send(receiver.url, run)), 'Internal error.')
    t.strictSame([await seen.ended(), seen.after[0].error.message], [['run tool-error'], 'secret'])
    t.equal([...warnings(home), ...warnings(receiver)].length, 1)
  })

  t.test(`${way}: what JSON cannot hold fails as it does at the home`, redisNeeded, async (t) => {
    const { probe, home, receiver, run } = await begin(t)
    probe.run = async ({ progress }) => {
      await progress(1n).catch(() => {})
      return { ...text('ran'), _meta: { big: 1n } }
    }
    const outcome = async ({ url }) => {
      const { status, messages } = await send(url, run)
      return { status, messages }
    }
    const local = await outcome(home)
    t.equal(local.messages.at(-1).error.code, -32603)
    t.strictSame(await outcome(receiver), local)
  })
}

t.test('a typed handler goes on where it waits, whichever instance gets the retry', redisNeeded, async (t) => {
  const lines = []
  const [home, other] = await startPair(t, (options) => typedServer(info, options).tool('ask', {}, async (_args, { elicit }) => {
    lines.push('top')
    const first = await elicit('First?', NAME_FORM)
    lines.push('middle')
    return first.content.name + (await elicit('Second?', NAME_FORM)).content.name
  }))
  const seen = []
  for (const [name, { server }] of Object.entries({ home, other })) server.use((_call, next) => seen.push(name) && next())
  const call = ({ url }, more) => send(url, modern('tools/call', { name: 'ask', ...more }, { capabilities: CAN_ASK }))
  const retry = (instance, { last }, name) => call(instance, answering(last, accept({ name })))

  t.equal(textOf(await retry(other, await retry(other, await call(home), 'a'), 'b')), 'ab')
  t.strictSame([lines.splice(0), seen], [['top', 'middle'], ['home', 'other', 'other']])

  const asked = await retry(other, await call(home), 'c')
  await home.app.close()
  t.equal(textOf(await retry(other, asked, 'd')), 'cd', 'with its home gone, it runs again with the answers so far')
  t.strictSame(lines, ['top', 'middle', 'top', 'middle'])
})

t.test('a narrow token gets no server that was made for a wide one', redisNeeded, async (t) => {
  const authInfo = ({ headers }) => ({ token: 'x', clientId: 'app', scopes: headers['x-scopes'].split(' ') })
  const [home, other] = await startPair(t, (options) => sdkServer(({ authInfo }) => {
    const mcp = new McpServer(info)
    let count = 0
    mcp.registerTool('scopes', {}, () => text(`${authInfo?.scopes} ${++count}`))
    return mcp
  }, { ...options, shared: 'owner', authInfo }))
  const [wide, narrow] = [{ 'x-scopes': 'read admin' }, { 'x-scopes': 'read' }]

  const session = await shakeHands(home.url, { headers: wide })
  const inSession = (token, request) => send(other.url, { ...request, headers: { ...session, ...token } })
  const body = rpc('tools/call', { name: 'scopes' })
  for (const request of [{ body }, { method: 'GET' }]) {
    t.equal((await inSession(narrow, request)).status, 404, request.method)
  }
  t.equal(textOf(await inSession(wide, { body })), 'read,admin 1')

  const answers = []
  for (const [{ url }, headers] of [[home, wide], [other, narrow], [other, wide], [home, narrow]]) {
    answers.push(textOf(await send(url, modern('tools/call', { name: 'scopes' }, { headers }))))
  }
  t.strictSame(answers, ['read,admin 1', 'read 1', 'read,admin 2', 'read 2'])
})
