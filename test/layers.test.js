// A mistake in eslint.config.js would switch a rule off without a word, so each is seen to fail here.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { ESLint } from 'eslint'
import t from 'tap'

const eslint = new ESLint({ ruleFilter: ({ ruleId }) => /arrows|no-restricted-|max-len|no-nested-ternary/.test(ruleId) })

/** The rules that `code` would break if it were the file at `filePath`. */
async function brokenRules (filePath, code) {
  const [{ messages }] = await eslint.lintText(`${code}\n`, { filePath })
  return messages.map(({ ruleId, message }) => ruleId ?? message)
}

t.test('an import against the arrows fails the lint', async (t) => {
  for (const [file, allowed, forbidden] of [
    ['plugin/call/a.ts', '../schema/b.js', '../http/b.js'],
    ['plugin/protocol/a.ts', '../../types/b.js', '../index.js'],
    ['plugin/backends/typed/a.ts', '../../server/b.js', '../sdk/b.js'],
    ['plugin/backends/sdk/inner/a.ts', '../other/b.js', '../../../cluster/b.js'],
    ['plugin/unlisted/a.ts', 'fastify', '../protocol/b.js'],
    ['plugin/routes/a.ts', '../backends/typed/b.js', 'fastify-mcp-era/typed'],
    ['plugin/cluster/a.ts', 'ioredis', '@modelcontextprotocol/server'],
    ['types/a.ts', './b.js', '../plugin/protocol/b.js']
  ]) {
    t.strictSame(await brokenRules(file, `import { a } from '${allowed}'`), [], `${file} imports ${allowed}`)
    t.strictSame(await brokenRules(file, `import { a } from '${forbidden}'`), ['local/arrows'], `and not ${forbidden}`)
  }
  for (const code of ['import type { A } from "jose"', 'export * from "jose"', 'await import("jose")', 'type A = import("jose").A']) {
    t.strictSame(await brokenRules('plugin/call/a.ts', code), ['local/arrows'], code)
  }
})

t.test('so do long lines, nested ternaries and loose assertions', async (t) => {
  t.strictSame(await brokenRules('plugin/call/a.ts', '// '.padEnd(101, 'x')), ['@stylistic/max-len'])
  t.strictSame(await brokenRules('plugin/call/a.ts', 'a ? b : c ? d : e'), ['no-nested-ternary'])
  t.strictSame(await brokenRules('test/a.test.js', 't.same(1, 1)'), ['no-restricted-properties'])
})

/** The import circles among `sources`, which maps each file's path to its text. Type imports count. */
function circlesIn (sources) {
  const circles = []
  const seen = new Set()
  function visit (file, trail) {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' > '))
    if (seen.has(file)) return
    seen.add(file)
    for (const [, path] of sources[file].matchAll(/\b(?:from |import |import\()'(\.[^']*)\.js'/g)) {
      visit(join(dirname(file), `${path}.ts`), [...trail, file])
    }
  }
  for (const file of Object.keys(sources)) visit(file, [])
  return circles
}

t.test('no file imports itself by way of others', async (t) => {
  const circle = { 'a.ts': "import type { B } from './x/b.js'", 'x/b.ts': "export * from '../a.js'" }
  t.strictSame(circlesIn(circle), ['a.ts > x/b.ts > a.ts'], 'a circle is found')

  const files = ['plugin', 'types']
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => path.endsWith('.ts'))
  t.strictSame(circlesIn(Object.fromEntries(files.map((file) => [file, readFileSync(file, 'utf8')]))), [])
})
