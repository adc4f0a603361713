// The `limits` option, and the limits on what stays in memory.
import t from 'tap'
import { ProtocolError } from '@modelcontextprotocol/server'
import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { refused } from '../support/endpoint.js'
import { open, send, until } from '../support/http.js'
import { modern, rpc, text } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'
import { errorsOf, serveTasks, TASK_KINDS } from '../support/tasks.js'

const info = { name: 'a', version: '1' }

t.test('a wrong limit stops the boot', async (t) => {
  t.throws(() => typedServer(info, { limits: { unsent: 1 } }), /no option "unsent". It has: .*unsentBytes/)
  t.throws(() => typedServer(info, { limits: { listenStreams: 0 } }), /a whole number above 0/)
})

t.test('counts are a server\'s own, and the smallest byte limit holds while its server runs', async (t) => {
  const plain = typedServer(info)
  const defaults = plain.limits()
  const small = await serveLegs(t, typedServer(info, { limits: { unsentBytes: 1000, listenStreams: 5 } }))
  const large = await serveLegs(t, typedServer(info, { limits: { unsentBytes: 2 ** 40 } }))
  t.strictSame(plain.limits(), { ...defaults, unsentBytes: 1000 })
  await small.app.close()
  t.equal(plain.limits().unsentBytes, 2 ** 40)
  await large.app.close()
  t.strictSame(plain.limits(), defaults)
})

for (const limits of [{ listenStreams: 1 }, { keptRequestBytes: 30_000 }]) {
  t.test(`a listen stream past ${Object.keys(limits)} is refused until another ends`, async (t) => {
    const { url } = await serveLegs(t, KINDS.typed(newProbe(), { limits }))
    const listen = async () => {
      const stream = await open(url, modern('subscriptions/listen', { notifications: { toolsListChanged: true } }))
      await until(() => stream.text.includes('}'))
      return stream
    }
    const first = await listen()
    t.match((await listen()).last.error, { code: -32603, message: 'Subscription limit reached' })
    first.drop()
    t.ok(await until(async () => (await listen()).last.error === undefined))
  })
}

t.test('past eventLogBytes the largest log goes, and the others can still be resumed', async (t) => {
  const probe = Object.assign(newProbe(), { run: ({ size }) => text('x'.repeat(size)) })
  const { url } = await serveLegs(t, KINDS.sdk(probe, { limits: { eventLogBytes: 100_000 } }))
  const resumes = []
  for (const size of [80_000, 30_000]) {
    const headers = await shakeHands(url)
    const call = await send(url, { headers, body: rpc('tools/call', { name: 'run', arguments: { size } }) })
    resumes.push({ method: 'GET', headers: { ...headers, 'last-event-id': /^id: (.+)$/m.exec(call.text)[1] } })
  }
  t.match((await send(url, resumes[0])).last.error.message, /was lost/)
  t.equal((await send(url, resumes[1])).last.result.content[0].text.length, 30_000)
})

for (const kind of Object.keys(TASK_KINDS)) {
  t.test(`${kind}: a task past keptRequestBytes is refused until another ends`, async (t) => {
    const server = await serveTasks(t, kind, { limits: { keptRequestBytes: 30_000 } })
    const { id, run } = await server.begin()
    refused(t, await server.call(), 503, -32603, /limits\.keptRequestBytes/)
    run.complete(text('done'))
    await server.reaches(id, 'completed')
    t.ok((await server.begin()).id)
  })

  t.test(`${kind}: a result past taskResultBytes fails its task, unless it is tiny`, async (t) => {
    const server = await serveTasks(t, kind, { limits: { taskResultBytes: 100 } })
    const [large, tiny] = [await server.begin(), await server.begin()]
    large.run.complete(text('x'.repeat(2000)))
    tiny.run.complete(text('done'))
    t.match((await server.reaches(large.id, 'failed')).error.message, /limits\.taskResultBytes/)
    t.ok(await server.reaches(tiny.id, 'completed'))
  })
}

t.test('a task shows the text of a JSON-RPC error, and of no other error with a number', async (t) => {
  const server = await serveTasks(t, 'sdk')
  const shown = async (error) => {
    const { id, run } = await server.begin()
    await run.fail(error)
    return server.get(id)
  }
  for (const error of [new JsonRpcError(4001, 'No'), new ProtocolError(4001, 'No'), { code: 4001, message: 'No' }]) {
    t.strictSame((await shown(error)).error, { code: 4001, message: 'No' })
  }
  class WriteError { code = 11000; message = 'secret' }
  const errors = [
    Object.assign(new Error('secret'), { code: 11000 }), new WriteError(), { code: 11000, message: 'secret', keyValue: {} }
  ]
  for (const error of errors) t.notMatch(JSON.stringify(await shown(error)), /secret|"code":11000/)
  t.equal(errorsOf(server).length, errors.length)
})
