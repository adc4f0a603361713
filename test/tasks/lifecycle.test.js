// What holds for both kinds of server, in memory and across two instances on Redis.
import t from 'tap'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { refused } from '../support/endpoint.js'
import { until } from '../support/http.js'
import { text } from '../support/messages.js'
import { needs } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { accept, clusterAt, errorsOf, NAMED, serveTasks, statesOn, taskClient, TASKS, UNKNOWN_ID } from '../support/tasks.js'

const as = ({ url }, headers) => taskClient(url, { headers })

/** `a` makes the tasks, and `b` is asked for them. */
const CHECKS = {
  async 'a task reports, asks and completes' (t, start) {
    const { a, b } = await start()
    t.strictSame((await b.request('server/discover')).last.result.capabilities.extensions, { [TASKS]: {} })
    const { id, task, run } = await a.begin()
    t.match(task, { resultType: 'task', status: 'working', ttlMs: 3_600_000, createdAt: String, lastUpdatedAt: String, pollIntervalMs: Number })
    await run.status('x'.repeat(5000))
    await b.reaches(id, ({ statusMessage }) => statusMessage === `${'x'.repeat(1000)}…`)

    const answers = [run.askName(), run.askName()]
    const { inputRequests } = await b.reaches(id, 'input_required')
    const [first, second] = Object.keys(inputRequests)
    t.equal(inputRequests[second].params.message, 'Name?')
    refused(t, await b.update(id, { [first]: accept({ name: 'Al' }), [second]: { action: 'maybe' } }), 200, -32602, /must be a result of elicitation/)
    t.strictSame((await b.get(id)).inputRequests, inputRequests)
    t.equal((await b.update(id, { [first]: accept({ name: 'Ann' }), other: accept({}) })).last.result.resultType, 'complete')
    t.strictSame(await answers[0], accept({ name: 'Ann' }))
    await b.update(id, { [first]: accept({ name: 'Again' }) })
    t.strictSame(Object.keys((await b.get(id)).inputRequests), [second])
    await b.update(id, { [second]: { action: 'decline' } })
    t.strictSame(await answers[1], { action: 'decline' })
    t.match(await b.get(id), { status: 'working', inputRequests: undefined })

    run.complete(text('done'))
    const done = await b.reaches(id, 'completed')
    t.strictSame([done.result, done.statusMessage], [{ ...text('done'), resultType: 'complete' }, undefined])
    t.strictSame([(await b.cancel(id)).status, (await b.update(id, { a: accept({}) })).last.error], [200, undefined])
    t.strictSame([await b.get(id), run.signal.aborted, errorsOf(a)], [done, false, []])
  },

  async 'a cancellation aborts the work, and its late result is dropped' (t, start) {
    const { a, b } = await start()
    const { id, run } = await a.begin()
    const outcomes = []
    const ask = () => run.askName().then((answer) => outcomes.push(answer), ({ message }) => outcomes.push(message))
    ask()
    await b.reaches(id, 'input_required')
    await b.cancel(id)
    await until(() => run.signal.aborted)
    t.equal(run.signal.reason.message, 'The task is cancelled.')
    ask()
    await run.status('late')
    await run.fail(run.signal.reason)
    t.match(await a.get(id), { status: 'cancelled', inputRequests: undefined, result: undefined, error: undefined })
    t.strictSame(errorsOf(a), [])
    const rejections = ['The task has ended here before its client answered.', 'Only a task that is running on this instance can ask its client.']
    t.strictSame(outcomes, run.context ? [] : rejections, 'a typed handler stays at its question')
  },

  async 'a cancellation that races with completion leaves one final state' (t, start) {
    const { a, b } = await start()
    for (let round = 0; round < 12; round++) {
      const { id, run } = await a.begin()
      const stream = await b.listen([id])
      setTimeout(() => run.complete(text('done')), round)
      await Promise.all([b.cancel(id), a.cancel(id)])
      const { status } = await b.get(id)
      await until(() => statesOn(stream).at(-1)?.status === status)
      const finals = statesOn(stream).map((task) => task.status).filter((it) => it !== 'working')
      t.strictSame([finals, (await a.get(id)).status], [[status], status])
      stream.drop()
    }
  },

  async 'errors and results that cannot be kept fail the task' (t, start) {
    const { a, b } = await start({ tasks: { maxResultSize: 200 } })
    for (const [finish, error] of [
      [(run) => run.fail(new JsonRpcError(4001, 'No', { why: 1 })), { code: 4001, message: 'No', data: { why: 1 } }],
      [(run) => run.complete({ ...text('a'), _meta: { count: 1n } }), { code: -32603, message: 'Internal error.' }],
      [(run) => run.complete(text('é'.repeat(100))), { code: -32603, message: 'The task has run, but its result of 263 bytes is over tasks.maxResultSize (200).' }]
    ]) {
      const { id, run } = await a.begin()
      finish(run)
      const task = await b.reaches(id, 'failed')
      t.strictSame([task.error, task.statusMessage, task.result], [error, error.message, undefined])
    }
    const { id, run } = await a.begin()
    run.askName().catch(() => {})
    const [key] = Object.keys((await b.reaches(id, 'input_required')).inputRequests)
    refused(t, await b.update(id, { [key]: accept({ name: 'x'.repeat(200) }) }), 200, -32602, /at most 200 bytes/)
  },

  async 'another owner, tenant or path gets what an unknown id gets' (t, start) {
    const { a, b } = await start(NAMED, { path: '/:team/mcp' })
    const at = ({ url }, team) => ({ url: url.replace('/mcp', `/${team}/mcp`) })
    const own = as(at(b, 'red'))
    const { id } = await a.begin(as(at(a, 'red')))
    const { error } = (await own.request('tasks/get', { taskId: UNKNOWN_ID })).last
    t.equal(error.code, -32602)
    t.strictSame((await own.request('tasks/get', { taskId: '*' })).last.error, error)
    for (const other of [as(at(b, 'red'), { 'x-user': 'bob' }), as(at(b, 'red'), { 'x-tenant': 'other' }), as(at(b, 'blue'))]) {
      for (const answer of [await other.request('tasks/get', { taskId: id }), await other.cancel(id), await other.update(id, { a: accept({}) })]) {
        t.strictSame([answer.status, answer.last.error], [200, error])
      }
      const stream = await other.listen([id])
      await stream.ended
      t.strictSame([stream.messages[0].params.notifications, statesOn(stream)], [{}, []])
    }
    t.equal((await own.get(id)).status, 'working')
  },

  async 'caps hold for each owner and in all' (t, start) {
    const { a, b } = await start({ ...NAMED, tasks: { max: 3, maxPerOwner: 2 } })
    await a.begin()
    await b.begin()
    refused(t, await a.call(), 429, -32600, /has 2 tasks.*tasks\.maxPerOwner/)
    await a.begin(as(a, { 'x-tenant': 'other' }))
    refused(t, await as(b, { 'x-user': 'bob' }).call(), 503, -32603, /no room for another task/)
    t.strictSame([new Set([...a.runs, ...b.runs]).size, errorsOf(a)], [3, []])
  },

  async 'an expired task is aborted and forgotten, and makes room' (t, start) {
    const { a, b, redis } = await start({ tasks: { ttl: 700, max: 1 } })
    const { id, run } = await a.begin()
    await until(() => run.signal.aborted)
    t.equal(run.signal.reason.message, 'The task has expired.')
    await until(async () => (await b.request('tasks/get', { taskId: id })).last.error?.code === -32602)
    if (redis) await until(async () => (await redis.client.keys('*task*')).length === 0)
    await a.begin()
  },

  async 'a listen stream gets the present state, and then the changes' (t, start) {
    const { a, b } = await start()
    const { id, run } = await a.begin()
    const stream = await b.listen([id, id, UNKNOWN_ID])
    await until(() => statesOn(stream).length === 1)
    t.strictSame(stream.messages[0].params.notifications, { taskIds: [id] })
    for (let step = 0; step <= 500; step++) await run.status(`step ${step}`)
    await until(() => statesOn(stream).at(-1).statusMessage === 'step 500')
    t.ok(statesOn(stream).length < 100, 'progress is merged')
    run.complete(text('done'))
    await until(() => statesOn(stream).at(-1).status === 'completed')
    const { resultType, _meta, ...task } = await b.get(id)
    t.strictSame(statesOn(stream).at(-1), { ...task, _meta: { 'io.modelcontextprotocol/subscriptionId': 7 } })

    for (const [client, taskIds, status, code] of [
      [b, 'all', 200, -32602], [b, [1], 200, -32602], [b, Array(101).fill(id), 200, -32602], [taskClient(b.url, { capabilities: {} }), [id], 400, -32021]
    ]) {
      const answer = await client.listen(taskIds)
      await answer.ended
      refused(t, answer, status, code, /taskIds must be a list|declares the extension/)
    }
  },

  async 'a client that has not declared the extension is refused' (t, start) {
    const { a } = await start()
    const plain = taskClient(a.url, { capabilities: {} })
    for (const answer of [await plain.call(), await plain.cancel(UNKNOWN_ID), await plain.request('tasks/get', { taskId: UNKNOWN_ID })]) {
      t.strictSame([answer.status, answer.last.error.data], [400, { requiredCapabilities: { extensions: { [TASKS]: {} } } }])
    }
  },

  async 'closing gives tasks the grace time, and then fails them' (t, start) {
    const { a, b, redis } = await start({ shutdownGrace: 800 })
    const [quick, slow, slower] = [await a.begin(), await a.begin(), await a.begin()]
    const stream = await a.listen([quick.id, slow.id, slower.id])
    await until(() => statesOn(stream).length === 3)
    const closing = a.app.close()
    await until(() => !a.server.stats().ready)
    quick.run.complete(text('in time'))
    await closing
    await stream.ended
    const failed = [slow, slower].map(({ id }) => ({ taskId: id, status: 'failed', statusMessage: /^The server shut down\./ }))
    t.match(statesOn(stream).slice(3), [{ taskId: quick.id, status: 'completed' }, ...failed])
    t.strictSame([quick.run.signal.aborted, slow.run.signal.reason.message], [false, 'The server shut down.'])
    if (redis) t.strictSame([(await b.get(quick.id)).status, (await b.get(slow.id)).status], ['completed', 'failed'])
  }
}

for (const kind of ['typed', 'sdk']) {
  for (const [name, check] of Object.entries(CHECKS)) {
    t.test(`${kind}, memory: ${name}`, (t) => check(t, async (options, endpoint) => {
      const a = await serveTasks(t, kind, options, endpoint)
      return { a, b: a }
    }))
    t.test(`${kind}, Redis: ${name}`, needs('redis-server'), (t) => check(t, async (options, endpoint) => {
      const redis = await startRedis(t)
      const [a, b] = await Promise.all([1, 2].map(() => serveTasks(t, kind, { ...options, cluster: clusterAt(redis, 1000) }, endpoint)))
      return { a, b, redis }
    }))
  }
}
