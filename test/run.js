// Runs test files in a few long-lived processes, because starting Node and loading tap, Fastify and
// the SDK costs more than most files' tests do.
//
//   node test/run.js                      every file but the *.slow.test.js
//   node test/run.js 'test/redis/**'      the test files that match; a glob that starts with ! leaves out
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { createInterface } from 'node:readline'
import { globSync } from 'tinyglobby'

const QUICK = ['test/**', '!**/*.slow.test.js']
const JOBS = Math.min(availableParallelism(), 4)
const FILE_TIMEOUT = 400_000
const EXIT_TIMEOUT = 30_000

/** A file that changes the whole process for good says so, in a comment that starts with these words. */
const runsAlone = (file) => /^\/\/ Runs alone\b/m.test(readFileSync(file, 'utf8'))

/** A process that runs one file after another. */
class Worker {
  #child = fork(new URL('support/worker.js', import.meta.url), { silent: true })
  #closed = once(this.#child, 'close')
  #stdout = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]()
  #stderr = ''
  files = []

  constructor () {
    this.#child.stderr.on('data', (chunk) => { this.#stderr += chunk })
  }

  async run (file) {
    this.files.push(file)
    // If the process has died, its output tells more than this error does.
    this.#child.send({ file, timeout: FILE_TIMEOUT }, () => {})
    // tap's own timeout tells what was waiting. This one is for a loop that never yields.
    const { counts, output } = await this.#read(FILE_TIMEOUT + EXIT_TIMEOUT)
    if (counts) return { ...counts, output }
    return { fail: 1, output: `${output}\nThe process ended with ${await this.#exitStatus()} before the file did.` }
  }

  /** The process must end by itself, which shows that nothing was left running. */
  async finish () {
    this.#child.send({}, () => {})
    const { output } = await this.#read(EXIT_TIMEOUT)
    const status = await this.#exitStatus()
    if (status === 0) return {}
    return { fail: 1, output: `${output}\nThe process ended with ${status} after running ${this.files.join(', ')}.` }
  }

  async #exitStatus () {
    const [code, signal] = await this.#closed
    return code ?? signal
  }

  /** Reads up to the counts that end a file's output, or to the end of the process. */
  async #read (timeout) {
    const lines = []
    const timer = setTimeout(() => {
      lines.push(`Still running after ${timeout / 1000} s.`)
      this.#child.kill('SIGKILL')
    }, timeout)
    let counts
    while (counts === undefined) {
      const { done, value } = await this.#stdout.next()
      if (done) break
      if (value.startsWith('# counts ')) counts = JSON.parse(value.slice('# counts '.length))
      else lines.push(value)
    }
    clearTimeout(timer)
    const output = withoutNoise(`${lines.join('\n')}\n`) + this.#stderr
    this.#stderr = ''
    return { counts, output }
  }
}

/** Leaves out what passed, and the place in worker.js where each failed test was declared. */
const withoutNoise = (tap) => tap
  .replace(/^ *(ok \d+|# Subtest|1\.\.\d+|TAP version).*\n/gm, '')
  .replace(/^( +)---\n +at:\n +fileName: test\/support\/worker\.js\n[^]*?^\1\.\.\.\n/gm, '')

const totals = { pass: 0, fail: 0, skip: 0 }
const failures = []

function record (name, { pass = 0, fail = 0, skip = 0, output }) {
  totals.pass += pass
  totals.fail += fail
  totals.skip += skip
  if (fail > 0) failures.push({ name, output })
}

async function work (queue) {
  let worker
  while (queue.length > 0) {
    const file = queue.shift()
    const isAlone = runsAlone(file)
    const runner = isAlone ? new Worker() : worker ??= new Worker()
    const started = performance.now()
    const result = await runner.run(file)
    const seconds = ((performance.now() - started) / 1000).toFixed(1)
    console.log(`${result.fail ? 'FAILED' : 'ok'} ${file} ${seconds} s${result.skip ? `, ${result.skip} skipped` : ''}`)
    record(file, result)
    // What a failed file left behind must not fail the next one.
    if (isAlone || result.fail) {
      const end = await runner.finish()
      if (!result.fail) record(`the end of ${file}`, end)
      if (runner === worker) worker = undefined
    }
  }
  if (worker) record('the end of a process', await worker.finish())
}

const globs = process.argv.length > 2 ? process.argv.slice(2) : QUICK
const isSlow = (file) => file.endsWith('.slow.test.js')
const files = globSync(globs).filter((file) => file.endsWith('.test.js')).sort()
if (files.length === 0) record(globs.join(' '), { fail: 1, output: 'No test file matches.' })

// Slow files go first, so that no process is left with one at the end.
const queue = [...files.filter(isSlow), ...files.filter((file) => !isSlow(file))]
await Promise.all(Array.from({ length: JOBS }, () => work(queue)))

for (const { name, output } of failures) console.log(`\n== What failed in ${name}\n${output}`)
console.log(`\n${totals.pass} passed, ${totals.fail} failed, ${totals.skip} skipped`)
process.exitCode = totals.fail === 0 ? 0 : 1
