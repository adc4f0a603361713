// A task's result comes after its call has ended, and passes the server's middleware all the same.
import t from 'tap'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { answering } from '../support/asking.js'
import { newServer, serve } from '../support/catalog.js'
import { until } from '../support/http.js'
import { text } from '../support/messages.js'
import { accept, errorsOf, NAME, serveTasks, statesOn, taskClient } from '../support/tasks.js'

const aroundTools = (change) => async (call, next) => call.method === 'tools/call' ? change(await next(), call) : next()

for (const kind of ['typed', 'sdk']) {
  t.test(`${kind}: the stored result is the middleware's, for a poll and a listen stream`, async (t) => {
    const client = await serveTasks(t, kind)
    const seen = []
    client.server.use(aroundTools((result, { name, params }) => {
      seen.push([name, params.arguments, result.content[0].text])
      return text('redacted')
    }))
    const { id, run } = await client.begin(undefined, { a: 1 })
    const stream = await client.listen([id])
    t.strictSame(seen, [], 'the task itself is no result')
    run.complete(text('secret'))
    const redacted = { ...text('redacted'), resultType: 'complete' }
    t.strictSame((await client.reaches(id, 'completed')).result, redacted)
    t.strictSame(await until(() => statesOn(stream).at(-1)?.result), redacted)
    t.strictSame([seen, client.runs.length], [[['work', { a: 1 }, 'secret']], 1])
    stream.drop()
  })

  t.test(`${kind}: a middleware that throws fails the task`, async (t) => {
    const client = await serveTasks(t, kind)
    const errors = [new JsonRpcError(4001, 'No'), new Error('secret')]
    client.server.use(aroundTools(() => { throw errors.shift() }))
    for (const error of [{ code: 4001, message: 'No' }, { code: -32603, message: 'Internal error.' }]) {
      const { id, run } = await client.begin()
      run.complete(text('secret'))
      t.strictSame((await client.reaches(id, 'failed')).error, error)
    }
    t.strictSame(errorsOf(client).map(({ err }) => err.message), ['secret'])
  })

  t.test(`${kind}: a result keeps its place while the middleware waits, and a cancelled task has none`, async (t) => {
    const client = await serveTasks(t, kind)
    const waiting = []
    client.server.use(aroundTools((result) => new Promise((resolve) => waiting.push(() => resolve(result)))))
    const cancelled = await client.begin()
    await client.cancel(cancelled.id)
    cancelled.run.complete(text('late'))
    const { id, run } = await client.begin()
    run.complete(text('first'))
    run.fail(new JsonRpcError(4001, 'Second'))
    await until(() => waiting[0])
    t.strictSame([(await client.get(id)).status, waiting.length], ['working', 1])
    waiting[0]()
    t.equal((await client.reaches(id, 'completed')).result.content[0].text, 'first')
  })
}

t.test('a task gets the middleware\'s arguments, and no answer that was given before it', async (t) => {
  const newApp = async () => {
    const prepare = async (args, { elicit }) => ({ ...args, before: (await elicit('Name?', NAME)).content.name })
    const server = newServer().tool('work', { task: true, prepare }, async ({ team, before }, { elicit }) =>
      [team, before, (await elicit('Name?', NAME)).content.name].join())
    server.use(({ method, params }, next) => next(method === 'tools/call' ? { ...params, arguments: { team: 'red' } } : undefined))
    return taskClient((await serve(t, server)).url)
  }
  const [first, other] = [await newApp(), await newApp()]
  for (const client of [first, other]) {
    const { taskId } = (await client.call('work', {}, answering((await first.call('work', {})).last, accept({ name: 'Ann' })))).last.result
    const [key] = Object.keys((await client.reaches(taskId, 'input_required')).inputRequests)
    await client.update(taskId, { [key]: accept({ name: 'Bo' }) })
    t.equal((await client.reaches(taskId, 'completed')).result.content[0].text, 'red,Ann,Bo')
  }
})
