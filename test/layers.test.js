// A mistake in a pattern of eslint.config.js would switch its rule off without a word.
import { fileURLToPath } from 'node:url'
import { ESLint } from 'eslint'
import t from 'tap'

const eslint = new ESLint({
  cwd: fileURLToPath(new URL('..', import.meta.url)),
  ruleFilter: ({ ruleId }) => /no-restricted-|max-len|no-nested-ternary/.test(ruleId)
})

/** The rules that `code` would break if it were the file at `filePath`. */
async function brokenRules (filePath, code) {
  const [{ messages }] = await eslint.lintText(`${code}\n`, { filePath })
  return messages.map(({ ruleId, message }) => ruleId ?? message)
}

async function checkImport (t, filePath, source, isAllowed) {
  const broken = await brokenRules(filePath, `import { a } from '${source}'`)
  t.strictSame(broken, isAllowed ? [] : ['no-restricted-imports'], `${filePath} imports ${source}`)
}

t.test('each folder of plugin/ imports only the folders below it', async (t) => {
  const belowEngines = 'protocol options classify endpoint response session tasks server'
  const mayImport = {
    protocol: '',
    options: 'protocol',
    classify: 'protocol',
    endpoint: 'protocol options classify',
    response: 'protocol options classify endpoint',
    session: 'protocol options classify endpoint response',
    tasks: 'protocol options classify endpoint response session',
    server: 'protocol options classify endpoint response session tasks',
    sdk: belowEngines,
    typed: belowEngines,
    routes: `${belowEngines} typed`,
    otel: belowEngines,
    redis: belowEngines,
    oauth: 'protocol options classify endpoint'
  }
  for (const [folder, allowed] of Object.entries(mayImport)) {
    for (const target of Object.keys(mayImport)) {
      const isAllowed = target === folder || allowed.split(' ').includes(target)
      await checkImport(t, `plugin/${folder}/a.ts`, `../${target}/b.js`, isAllowed)
    }
  }
})

t.test('other paths and packages', async (t) => {
  for (const [filePath, source, isAllowed] of [
    ['plugin/protocol/a.ts', './b.js', true],
    ['plugin/protocol/a.ts', '../../types/classify.js', true],
    ['plugin/protocol/a.ts', '../index.js', false],
    ['plugin/protocol/a.ts', '../unlisted/b.js', false],
    ['plugin/protocol/a.ts', '../../plugin/sdk/b.js', false],
    ['plugin/sdk/a.ts', 'fastify-mcp-era/typed', false],
    ['plugin/sdk/inner/a.ts', '../b.js', true],
    ['plugin/sdk/inner/a.ts', '../../server/b.js', true],
    ['plugin/sdk/inner/a.ts', '../../typed/b.js', false],

    ['plugin/sdk/a.ts', '@modelcontextprotocol/server', true],
    ['types/sdk.ts', '@modelcontextprotocol/server', true],
    ['types/a.tst.ts', '@modelcontextprotocol/server', true],
    ['plugin/index.ts', '@modelcontextprotocol/server', false],
    ['plugin/redis/a.ts', '@modelcontextprotocol/sdk/types.js', false],
    ['types/typed.ts', '@modelcontextprotocol/server', false],

    ['plugin/redis/a.ts', 'ioredis', true],
    ['plugin/sdk/a.ts', 'ioredis', false],
    ['plugin/unlisted/a.ts', 'ioredis/built/index.js', false],
    ['types/sdk.ts', 'ioredis', false],

    ['plugin/oauth/a.ts', 'jose', true],
    ['plugin/endpoint/a.ts', 'jose', false],
    ['types/oauth.ts', 'jose', false],
    ['plugin/otel/a.ts', '@opentelemetry/api', true],
    ['types/otel.ts', '@opentelemetry/api', true],
    ['plugin/server/a.ts', '@opentelemetry/api', false],
    ['types/sdk.ts', '@opentelemetry/api', false],

    ['types/a.ts', './classify.js', true],
    ['types/a.ts', '../plugin/protocol/json.js', false],
    ['types/sdk.ts', '../plugin/backends/sdk/index.js', false]
  ]) await checkImport(t, filePath, source, isAllowed)
})

t.test('every way to import counts', async (t) => {
  for (const [code, rule] of [
    ['import type { A } from "PATH"', 'no-restricted-imports'],
    ['import "PATH"', 'no-restricted-imports'],
    ['export { a } from "PATH"', 'no-restricted-imports'],
    ['export type { A } from "PATH"', 'no-restricted-imports'],
    ['export * from "PATH"', 'no-restricted-imports'],
    ['await import("PATH")', 'no-restricted-syntax'],
    ['type A = import("PATH").A', 'no-restricted-syntax']
  ]) {
    const lint = (path) => brokenRules('plugin/typed/a.ts', code.replace('PATH', path))
    t.strictSame(await lint('../sdk/b.js'), [rule], code)
    t.strictSame(await lint('../server/b.js'), [], code)
  }
})

t.test('long lines, nested ternaries and loose assertions', async (t) => {
  for (const filePath of ['plugin/sdk/a.ts', 'types/a.ts']) {
    t.strictSame(await brokenRules(filePath, '// '.padEnd(100, 'x')), [])
    t.strictSame(await brokenRules(filePath, '// '.padEnd(101, 'x')), ['@stylistic/max-len'])
    t.strictSame(await brokenRules(filePath, '// https://a.example/'.padEnd(101, 'x')), [])
    t.strictSame(await brokenRules(filePath, 'a ? b : c ? d : e'), ['no-nested-ternary'])
  }
  for (const code of ['t.same(1, 1)', 't.notSame(1, 2)']) {
    t.strictSame(await brokenRules('test/a.test.js', code), ['no-restricted-properties'])
  }
  t.strictSame(await brokenRules('test/a.test.js', 't.strictSame(1, 1)'), [])
})
