// node bench/soak/run.js [part of a trial's name | --write]
import { readFileSync, writeFileSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { startChild } from '../child.js'
import { DIVISOR, print, printed } from './checks.js'
import { abandonedSessions, deafReaders, droppedStreams, IDLE_TIMEOUT, MAX_SESSIONS } from './leftovers.js'
import { cutOffUploads, limits } from './limits.js'
import { manyTypedSessions } from './many-sessions.js'
import { mixedRequests } from './mixed.js'
import { unansweredQuestions } from './questions.js'
import { tenTimesTheSize } from './scale.js'
import { heavySessions, listenStreamSize } from './small-heap.js'
import { abandonedTasks } from './tasks.js'
import { wholeProduct } from './whole.js'

const HEAP_CAP_MIB = 512
/** Twice what a quiet machine needs. */
const MAX_MINUTES = 26
const PAGE = new URL('../../docs/soak.md', import.meta.url)
const OUTPUT_BLOCK = /(?<=^```text\n)[^]*?(?=^```$)/m
const TRIALS = {
  'mixed requests': mixedRequests,
  'abandoned sessions': abandonedSessions,
  'dropped streams': droppedStreams,
  'readers that never read': deafReaders,
  limits,
  'cut-off uploads': cutOffUploads,
  'heavy sessions': heavySessions,
  'abandoned tasks': abandonedTasks,
  'unanswered questions': unansweredQuestions,
  'many typed sessions': manyTypedSessions,
  'size of a listen stream': listenStreamSize,
  'whole product': wholeProduct,
  'ten times the size': tenTimesTheSize
}

const { values: { write }, positionals: [part = ''] } = parseArgs({ options: { write: { type: 'boolean' } }, allowPositionals: true })
const trials = Object.entries(TRIALS).filter(([name]) => name.includes(part))
if (trials.length === 0) throw new Error(`No trial has "${part}" in its name. There are: ${Object.keys(TRIALS).join(', ')}.`)
if (write && part) throw new Error('The page shows one run of all trials, so --write takes no name.')

setTimeout(() => { throw new Error(`The soak run took over ${MAX_MINUTES} minutes.`) }, MAX_MINUTES * 60_000).unref()
print(`Node ${process.versions.node}, under a heap cap of ${HEAP_CAP_MIB} MiB, with SOAK_DIVISOR=${DIVISOR}`)
const server = await startChild('soak/server.js', { idleTimeout: IDLE_TIMEOUT, max: MAX_SESSIONS }, ['--expose-gc', `--max-old-space-size=${HEAP_CAP_MIB}`])
try {
  for (const [name, trial] of trials) {
    print(name)
    await trial(server)
  }
} finally {
  await server.stop()
}
// A figure that is out of bounds is written too, with its FAILED.
if (write) writeFileSync(PAGE, readFileSync(PAGE, 'utf8').replace(OUTPUT_BLOCK, () => `${printed.join('\n')}\n`))
