// The faults of a program that take seconds to show, and the ways in which its host can end.
import t from 'tap'
import { send, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { serve } from '../support/process.js'
import { byHeader, faulty, host, isRunning } from './programs-support.js'

const STUBBORN = { script: 'trap "" TERM;' }

t.test('a program that is slow to start is waited for', async (t) => {
  const { call } = await host(t, faulty(['slow']))
  t.strictSame(await Promise.all(['a', 'b'].map((value) => call('echo', { value }))), ['a', 'b'])
})

t.test('one that never answers fails its call, and is ended', async (t) => {
  const { call } = await host(t, faulty(['deaf']), { shared: true, timeout: 300 })
  t.match(await call('pid'), { message: /said nothing for 0.3 s/ })
})

t.test('one that hangs in a call is replaced', async (t) => {
  const { call } = await host(t, faulty(), { shared: true, timeout: 2000 })
  const pid = await call('pid')
  t.match(await call('hang'), { message: /said nothing for 2 s/ })
  await until(() => !isRunning(pid))
  t.match(await call('pid'), /^\d+$/)
})

t.test('one that stops reading is replaced before its input fills the heap', async (t) => {
  const { call, logged } = await host(t, faulty())
  const calls = [call('hold')]
  await until(() => logged(/holding/).length > 0)
  calls.push(call('hang'))
  for (let i = 0; i < 7; i++) calls.push(call('echo', { value: 'x'.repeat(3e6) }).then((outcome) => outcome.message))
  await until(() => call('pid') && logged(/stopped reading/).length > 0)
  t.match(await calls[0], { message: /has stopped reading/ })
  await Promise.all(calls)
  t.match(await call('pid'), /^\d+$/)
})

t.test('an answer that is hard to parse or to pass on harms nothing else', async (t) => {
  const { call } = await host(t, faulty())
  const pid = await call('pid')
  t.equal((await call('escapes')).length, 15e6 + 16)
  t.match(await call('deep'), { code: -32603 })
  t.equal(await call('pid'), pid)
})

t.test('one that closes a pipe is replaced', async (t) => {
  const { call } = await host(t, faulty())
  const pid = await call('closeStdin')
  t.match(await call('pid'), { message: /has closed its stdin/ })
  t.match(await call('closeStdout'), { message: /has closed its stdout/ })
  t.match(await call('pid'), /^\d+$/)
  t.ok(await until(() => !isRunning(pid)))
})

t.test('a crash is noticed though a child holds the pipes, and ends that child', async (t) => {
  const { call } = await host(t, faulty())
  const child = await call('child')
  t.match(await call('exit'), { message: /exited with code 7/ })
  t.ok(await until(() => !isRunning(child)))
})

t.test('app.close() goes on to SIGTERM and SIGKILL, for children too', async (t) => {
  const { app, call, logged } = await host(t, faulty())
  const pids = [await call('child', STUBBORN), await call('linger')]
  await app.close()
  t.strictSame(pids.filter(isRunning), [])
  t.strictSame(logged(/stderr/).map(({ stderr }) => stderr), ['stdin ended', 'got SIGTERM'])
})

t.test('a process that is slow to go counts against limits.processes until it has', async (t) => {
  const { call } = await host(t, faulty(), { shared: false, limits: { processes: 1 }, ...byHeader })
  const pid = await call('linger', {}, 'ann')
  t.match(await call('pid', {}, 'bob'), /^\d+$/)
  t.notOk(isRunning(pid))
})

for (const [name, end, exitCode, env] of [
  ['SIGTERM', (app) => app.stop('SIGTERM'), null],
  ['Ctrl-C', (app) => app.stop('SIGINT'), null],
  ['SIGKILL', (app) => app.stop('SIGKILL'), null],
  ['process.exit', (app) => fetch(new URL('/exit', app.url)).catch(() => app.stop(0)), 5],
  ['its own handler of SIGTERM', (app) => app.stop('SIGTERM'), 0, { DRAIN: '1' }]
]) {
  t.test(`nothing is left of a host that ends by ${name}`, async (t) => {
    const app = await serve(t, 'test/hosted/programs-host.js', env)
    const call = async (name, args) => (await send(app.url, modern('tools/call', { name, arguments: args }))).last.result.content[0].text
    const pids = [await call('child', STUBBORN), await call('linger', {})]
    t.strictSame(pids.filter(isRunning), pids)
    t.equal(await end(app), exitCode)
    t.ok(await until(() => !pids.some(isRunning)))
  })
}
