// Nothing that a handler does ends the process or reaches another caller. tap fails on an unhandled rejection.
import t from 'tap'
import { checkEveryLeg } from '../support/eras.js'
import { send, until } from '../support/http.js'
import { text } from '../support/messages.js'
import { KINDS, newProbe } from '../support/servers.js'

const errorsIn = (app) => app.lines.splice(0).filter(({ level }) => level === 50)
const failure = ({ last: { result } }) => [result.isError, result.content[0].text]
const unreadable = () => { throw new Error('secret') }

const THROWN = {
  'an Error': () => new Error('secret'),
  'a frozen Error': () => Object.freeze(new Error('secret')),
  'a string': () => 'secret',
  nothing: () => undefined,
  'an error whose message cannot be read': () => Object.defineProperty(new Error(), 'message', { get: unreadable }),
  'a value that cannot be inspected': () => ({ get expose () { return unreadable() }, get message () { return unreadable() }, [Symbol.for('nodejs.util.inspect.custom')]: unreadable })
}

checkEveryLeg(t, {
  async 'whatever a tool throws is logged, and is a result that says nothing' (t, start) {
    const { app, url, call, probe } = await start()
    for (const [name, thrown] of Object.entries(THROWN)) {
      probe.run = async () => { throw thrown() }
      t.strictSame(failure(await send(url, call('run'))), [true, 'Internal error.'], name)
      t.match(errorsIn(app), [{ mcp: { method: 'tools/call', name: 'run' } }])
    }
  },

  async 'an error with expose: true is sent' (t, start) {
    const { url, call, probe } = await start()
    probe.run = () => { throw Object.assign(new Error('No such city'), { expose: true }) }
    t.strictSame(failure(await send(url, call('run'))), [true, 'No such city'])
  },

  async 'exposeErrors sends the message, and no other field' (t, start) {
    const { url, call, request, probe } = await start({ server: { exposeErrors: true } })
    t.strictSame(failure(await send(url, call('fail'))), [true, 'secret'])
    probe.run = () => Promise.reject('only text') // eslint-disable-line prefer-promise-reject-errors
    t.strictSame(failure(await send(url, call('run'))), [true, 'only text'])
    t.strictSame((await send(url, request('resources/read', { uri: 'test://broken' }))).last.error, { code: -32603, message: 'secret' })
  },

  async 'a result that JSON cannot hold is an internal error, logged with the tool\'s name' (t, start) {
    const { app, url, call, probe } = await start()
    const cycle = {}
    cycle.self = cycle
    for (const result of [undefined, null, { ...text('a'), _meta: { n: 1n } }, { structuredContent: cycle }, { ...text('a'), _meta: cycle }]) {
      probe.run = () => result
      const { last } = await send(url, call('run'))
      t.equal(last.error?.message ?? last.result.content[0].text, 'Internal error.')
      t.match(errorsIn(app), [{ mcp: { name: 'run' } }])
    }
  },

  async 'progress that JSON cannot hold is logged, and the call is answered' (t, start) {
    const { app, url, call, probe } = await start()
    probe.run = async (_args, { progress }) => {
      progress(1n)
      await progress(2)
      return text('done')
    }
    t.strictSame((await send(url, call('run', {}, { progress: true }))).messages.map(({ params, result }) => params?.progress ?? result.content[0].text), [2, 'done'])
    t.match(errorsIn(app), [{ msg: 'MCP notification was not sent' }])
  },

  async 'a signal that is first read after a disconnect is aborted' (t, start) {
    const { app, url, call, probe } = await start({ server: { shutdownGrace: 1 } })
    let context
    probe.run = (_args, given) => new Promise(() => { context = given })
    const answer = send(url, call('run'))
    await until(() => context)
    await Promise.all([app.close(), answer])
    t.ok(context.signal.aborted)
  },

  async 'progress after the result reaches no later call with the same id' (t, start) {
    const { url, call, probe } = await start()
    let late
    probe.run = (_args, { progress }) => {
      late = progress
      return text('first')
    }
    await send(url, call('run', {}, { progress: true }))
    probe.run = () => late(1).then(() => text('second'))
    t.strictSame((await send(url, call('run', {}, { progress: true }))).messages.map(({ result }) => result.content[0].text), ['second'])
  }
})

t.test('wrong values of the shared options stop the boot', async (t) => {
  for (const create of Object.values(KINDS)) {
    t.throws(() => create(newProbe(), { keepAlive: 0 }), /"keepAlive" .* whole milliseconds/)
    t.throws(() => create(newProbe(), { exposeErrors: 'yes' }), /"exposeErrors" .* true or false/)
  }
})
