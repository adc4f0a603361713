import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import t from 'tap'
import { REFUSALS } from '../dist/plugin/classify/refusal.js'

const read = (path) => readFileSync(path, 'utf8')
const filesIn = (folder, ending) => readdirSync(folder).filter((name) => name.endsWith(ending)).map((name) => join(folder, name))
const unindented = (code) => code.replace(/^ +/gm, '')
const pages = ['README.md', ...filesIn('docs', '.md')]

t.test('the code on each page comes from an example that a test runs', async (t) => {
  const tests = [...filesIn('test/examples', '.test.js'), ...filesIn('test/deploy', '.js')].map(read).join()
  const examples = filesIn('examples', '.js').filter((path) => tests.includes(path)).map(read).map(unindented)
  for (const page of pages) {
    for (const [, code] of read(page).matchAll(/^```[jt]s\n([^]*?)^```/gm)) {
      t.ok(examples.some((example) => example.includes(unindented(code))), `${page}: ${code.split('\n')[0]}`)
    }
  }
})

t.test('docs/refusals.md lists every refusal, with its status and code', async (t) => {
  const rows = [...read('docs/refusals.md').matchAll(/^\| `([\w-]+)` \| (\d+) \| (-\d+) \|/gm)]
  t.strictSame(Object.fromEntries(rows.map(([, reason, status, code]) => [reason, [Number(status), Number(code)]])), REFUSALS)
})

t.test('every link leads to a file, and the README links to every page', async (t) => {
  const linksOf = (page) => [...read(page).replace(/^```[^]*?^```/gm, '').matchAll(/\]\(([^)#]+)/g)].map(([, target]) => join(dirname(page), target))
  t.strictSame(pages.flatMap(linksOf).filter((path) => !existsSync(path)), [])
  t.strictSame(pages.slice(1).filter((page) => !linksOf('README.md').includes(page)), [])
})
