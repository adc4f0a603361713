// node bench/run.js [--write] [part of a scenario's name]
import { readFile, writeFile } from 'node:fs/promises'
import { cpus } from 'node:os'
import { parseArgs } from 'node:util'
import { isInstalled } from '../test/support/process.js'
import { startRedis } from '../test/support/redis.js'
import { CLASSIFY, measureClassify } from './classify.js'
import { measure } from './measure.js'
import { chart, table } from './report.js'
import { SCENARIOS } from './scenarios.js'

const { values: { write }, positionals: [only = ''] } = parseArgs({ options: { write: { type: 'boolean' } }, allowPositionals: true })
const results = []
for (const scenario of [...SCENARIOS, CLASSIFY].filter(({ name }) => write || name.includes(only))) {
  process.stderr.write(`${scenario.name} `)
  const teardowns = []
  try {
    if (scenario === CLASSIFY) results.push({ scenario, slices: measureClassify() })
    else if (!scenario.needsRedis) results.push({ scenario, slices: await measure(scenario) })
    else if (!isInstalled('redis-server')) process.stderr.write('skipped: redis-server is not installed')
    else results.push({ scenario, slices: await measure(scenario, (await startRedis({ teardown: (step) => teardowns.unshift(step) })).port) })
  } finally {
    for (const step of teardowns) await step()
  }
  process.stderr.write('\n')
}

const report = `Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0].model}.\n\n${table(results)}\n`
console.log(`\n${report}`)
if (write) {
  const page = await readFile('docs/benchmarks.md', 'utf8')
  await writeFile('docs/benchmarks.md', page.replace(/(?<=<!-- figures -->\n)[^]*(?=<!-- end -->)/, `${report}\n`))
  await writeFile('docs/cpu.svg', chart(results[0].slices, ['bare Fastify', 'plain route leg', 'typed legs', 'SDK legs', 'SDK recipe']))
}
