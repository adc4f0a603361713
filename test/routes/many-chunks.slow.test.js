import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import t from 'tap'

const program = `
  import { routesApp, tool } from ${JSON.stringify(new URL('../support/routes.js', import.meta.url))}
  const { text } = await routesApp({ teardown () {} }, (app) => app.get('/a', tool('a'), (_request, reply) => {
    const { raw } = reply.hijack()
    for (let count = 0; count < 1_000_000; count++) raw.write('x')
    raw.end()
  }))
  const answers = await Promise.all(Array.from({ length: 8 }, () => text('a')))
  console.log(answers.filter((it) => it === 'x'.repeat(1_000_000)).length)
`

t.test('answers of a million chunks each fit in a small heap', async (t) => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--max-old-space-size=96', '--input-type=module', '-e', program])
  t.equal(stdout, '8\n')
})
