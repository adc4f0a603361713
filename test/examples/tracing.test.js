import t from 'tap'
import { send, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { serve } from '../support/process.js'

t.test('tracing: prints the spans of a call, and the metric when it closes', async (t) => {
  const example = await serve(t, 'examples/tracing.js')
  const { last } = await send(example.url, modern('tools/call', { name: 'add', arguments: { a: 2, b: 3 } }))
  t.equal(last.result.content[0].text, '5')
  await until(() => /name: 'sum'[^]*name: 'tools\/call add'/.test(example.output))
  t.equal(await example.stop('SIGTERM'), 0)
  await until(() => example.output.includes('mcp.server.operation.duration'))
})
