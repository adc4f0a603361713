import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import t from 'tap'
import { REFUSALS } from '../dist/plugin/classify/refusal.js'

const read = (path) => readFileSync(path, 'utf8')
const filesIn = (folder, ending) => readdirSync(folder).filter((name) => name.endsWith(ending)).map((name) => join(folder, name))
const unindented = (code) => code.replace(/^ +/gm, '')
const pages = ['README.md', 'CHANGELOG.md', ...filesIn('docs', '.md')]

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

t.test('every #anchor leads to a heading', async (t) => {
  const proseOf = (page) => read(page).replace(/^```[^]*?^```/gm, '')
  // As GitHub makes an anchor of a heading.
  const anchorsOf = (page) => [...proseOf(page).matchAll(/^#+ (.+)/gm)]
    .map(([, heading]) => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'))
  const links = pages.flatMap((page) => [...proseOf(page).matchAll(/\]\(([^)#]*)#([^)]*)\)/g)]
    .map(([, file, anchor]) => ({ page, target: file === '' ? page : join(dirname(page), file), anchor })))
  t.not(links.length, 0)
  t.strictSame(links.filter(({ target, anchor }) => !anchorsOf(target).includes(anchor)), [])
})

t.test('every source file that docs/architecture.md names is there, and it names every folder', async (t) => {
  const paths = readdirSync('plugin', { recursive: true }).map((path) => `/${path}`)
  const page = read('docs/architecture.md')
  const files = [...page.matchAll(/`([\w/-]+\.ts)`/g)].map(([, file]) => file)
  t.strictSame(files.filter((file) => !paths.some((path) => path.endsWith(`/${file}`))), [])
  t.strictSame(paths.filter((path) => !path.endsWith('.ts') && !page.includes(`${basename(path)}/\``)), [])
})

t.test('the README is under 250 lines', async (t) => {
  t.ok(read('README.md').split('\n').length < 250)
})
