import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { serve } from '../support/process.js'

t.test('the example serves a folder to every client, and exits cleanly', async (t) => {
  const example = await serve(t, 'examples/program.js', { FOLDER: t.testdir({ 'a.txt': 'hello' }) })
  for (const setup of CLIENTS) {
    t.equal(await callText(await connect(t, setup, example.url), 'read_text_file', { path: 'a.txt' }), 'hello', setup.name)
  }
  t.equal(await example.stop('SIGTERM'), 0)
})
