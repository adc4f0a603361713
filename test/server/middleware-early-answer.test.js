// A middleware that does not wait for next(), or not at once.
import t from 'tap'
import { checkEveryLeg } from '../support/eras.js'
import { record } from '../support/hooks.js'
import { send, until } from '../support/http.js'
import { text } from '../support/messages.js'

checkEveryLeg(t, {
  async 'an answer that does not wait for next stops the handler' (t, start) {
    const { url, server, call, probe } = await start()
    server.use((_call, next) => Promise.race([next(), until(() => probe.waiting).then(() => text('too slow'))]))
    t.strictSame((await send(url, call('wait'))).last.result.content, text('too slow').content)
    t.ok(await until(() => probe.aborted === 1 && server.stats().calls === 0, 2000))
  },

  async 'next runs nothing once the call has its answer' (t, start) {
    const { url, server, call, probe } = await start()
    let late
    probe.run = () => text('ran')
    server.use((_call, next) => { late = next; return text('early') })
    await send(url, call('run'))
    await t.rejects(late(), { code: -32800 })
  },

  async 'next may fail before it is awaited' (t, start) {
    const { url, server, request } = await start()
    const seen = record(server)
    server.use(async (_call, next) => {
      const result = next()
      await until(() => server.stats().calls === 0)
      await new Promise(setImmediate)
      return result
    })
    t.match((await send(url, request('resources/read', { uri: 'test://refused' }))).last.error, { code: 4001 })
    t.strictSame(await seen.ended(), ['test://refused error'])
  }
})
