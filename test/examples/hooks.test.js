import t from 'tap'
import { send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { serve } from '../support/process.js'
import { shakeHands } from '../support/servers.js'

t.test('the example logs, limits and counts calls, and says that it is ready', async (t) => {
  const example = await serve(t, 'examples/hooks.js')
  const { url } = example
  const params = { name: 'add', arguments: { a: 1, b: 2 } }
  for (let count = 0; count < 5; count++) t.strictSame((await send(url, modern('tools/call', params))).status, 200)
  const limited = await send(url, { headers: await shakeHands(url), body: [rpc('tools/call', params)] })
  t.strictSame([limited.status, limited.headers['retry-after']], [429, '60'])
  for (const name of ['made-up', 'invented']) await send(url, modern('tools/call', { name }))

  const get = (path) => send(new URL(path, url), { method: 'GET' })
  t.strictSame((await get('/metrics')).text.match(/(?<=^mcp_tool_seconds_count).+/gm), [
    '{tool="add",outcome="ok"} 5', '{tool="add",outcome="refused"} 1', '{tool="other",outcome="error"} 2'
  ])
  t.strictSame((await get('/ready')).last, { ready: true, sessions: 1, streams: 0, calls: 0 })
  await until(() => example.output.includes('"tool":"invented"'))
  t.strictSame(example.output.match(/"tool":"add","outcome":"\w+"/g).length, 6)
})
