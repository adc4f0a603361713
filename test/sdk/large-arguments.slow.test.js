import { fileURLToPath } from 'node:url'
import t from 'tap'
import { send } from '../support/http.js'
import { handshake, text } from '../support/messages.js'
import { launch } from '../support/process.js'
import { shakeHands } from '../support/servers.js'

t.setTimeout(180_000)

const SCRIPT = fileURLToPath(new URL('rows-server.js', import.meta.url))
const READY = /Serving MCP at (\S+)\n/
const WIDE = Object.fromEntries([...'abcdefghij'].map((name) => [name, 1]))
const many = (length, value) => Array(length).fill(value)

for (const line of ['new', 'old', 'zod3']) {
  t.test(`${line}: in a heap of 256 MiB`, { timeout: 60_000 }, async (t) => {
    const { output } = await launch(t, process.execPath, ['--max-old-space-size=256', SCRIPT, line], READY)
    const url = READY.exec(output)[1]
    const headers = await shakeHands(url)
    const ask = (method, name, args) => send(url, handshake(method, { name, arguments: args }, { headers }))
    const call = (name, rows) => ask('tools/call', name, { rows })

    t.match((await call('compared', many(25_000, { a: 24_999, b: 1, c: 1, d: 1 }))).last.result, text('25000 rows, 1 runs'))
    t.match((await call('coerced', many(30_000, '1'))).last.result, text('30000 rows'))
    for (const [name, rows, problem] of [
      ['wide', many(170_000, {}), /rows\/0 must have required property 'a'/],
      ['union', many(170_000, {}), /many other problems/],
      ['tuple', [many(170_000, {}), ''], /many other problems/],
      ['wide', many(4900, {}), /Input validation error/],
      ['wide', many(300_000, {}), /more than \d+ values/],
      ['emails', many(170_000, ''), /many other problems/],
      // Zod 3 holds over 2 kB for each refinement, right or wrong.
      ['refined', many(170_000, 0), line === 'zod3' ? /more than \d+ values/ : /./],
      ['refined', many(40_000, 0), /Input validation error/]
    ]) {
      const answer = await call(name, rows)
      t.match(answer.last.result, { isError: true, content: [{ text: problem }] })
      t.ok(answer.text.length < 2500, `wrong rows for ${name} get a short error`)
    }
    const numbers = Object.fromEntries(many(90_000).map((_, index) => [index, 0]))
    t.match((await ask('prompts/get', 'greet', numbers)).last.error, { code: -32602, message: /must be string/ })
    t.match((await call('wide', many(15_000, WIDE))).last.result, text('15000 rows'))
  })
}
