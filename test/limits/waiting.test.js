// Runs alone, because it moves the clock of the whole process's budget.
import http2 from 'node:http2'
import { once } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { loggingApp } from '../support/endpoint.js'
import { until } from '../support/http.js'
import { modern, text, wire } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

const MIB = 2 ** 20
const TICK_MS = 250

t.test('a result that has waited 30 seconds behind a slow reader gets an error', async (t) => {
  const realSetInterval = setInterval
  let tick
  t.capture(globalThis, 'setInterval', (run, ms) => {
    if (ms !== TICK_MS) return realSetInterval(run, ms)
    tick = run
    return realSetInterval(() => {}, ms)
  })
  const probe = newProbe()
  probe.run = ({ size }) => text(String(probe.sent++).repeat(size))
  const server = KINDS.typed(probe, { limits: { unsentBytes: MIB }, shutdownGrace: 1 })
  const { app, url } = await serveLegs(t, server, { app: loggingApp({ http2: true }) })
  // On HTTP/2, flow control tells the server at once how far a reader has come.
  const client = http2.connect(new URL(url).origin)
  t.teardown(() => client.destroy())
  const ask = (size) => {
    const { headers, body } = wire(modern('tools/call', { name: 'run', arguments: { size } }))
    return client.request({ ':method': 'POST', ':path': '/mcp', ...headers }).end(body)
  }

  const slow = ask(12 * MIB)
  await once(slow, 'response')
  let answer
  ask(MIB).toArray().then((chunks) => { answer = JSON.parse(Buffer.concat(chunks)) })
  await until(() => probe.sent === 2)
  const readFor = async (seconds) => {
    for (let second = 0; second < seconds; second++) {
      for (let bytes = 0; bytes < 256 * 1024; await nextTurn()) bytes += slow.read()?.length ?? 0
      for (let ms = 0; ms < 1000; ms += TICK_MS) tick()
    }
  }
  await readFor(29)
  t.equal(answer, undefined)
  await readFor(2)
  t.match((await until(() => answer)).error, { code: -32603, message: /no room for its result/ })
  await slow.toArray()
  t.strictSame(app.lines.filter(({ level }) => level >= 40), [])
})
