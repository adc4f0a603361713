// Every part at once, alone and on Redis: first while instances are killed and restarted, then in peace, to weigh the heap.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import http from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { sleep } from '../../test/support/http.js'
import { startIssuer } from '../../test/support/issuer.js'
import { isInstalled, REDIS_SERVER } from '../../test/support/process.js'
import { startRedis } from '../../test/support/redis.js'
import { check, mib, print, repeat, scaled } from './checks.js'
import { Fleet } from './whole-fleet.js'
import { PATHS, TASK_PATIENCE, TENANTS, TRAFFIC, Visit } from './whole-traffic.js'

const OWNERS = ['ann', 'bob', 'cy']
const ALONE = { name: 'alone', count: 1, signals: ['SIGKILL', 'SIGTERM'], visits: scaled(2400), ttl: 4000 }
const ON_REDIS = { name: 'on Redis', count: 2, signals: ['SIGKILL', 'SIGTERM', 'SIGKILL', 'SIGTERM'], visits: scaled(2400), ttl: 2 * TASK_PATIENCE }
const MAX_HEAP_GROWTH = 2

/** What docs/cluster.md, docs/routes.md, docs/streams.md and docs/tasks.md allow, and only for a visit that a restart has met. */
const ALLOWED = [
  ['connection lost', /^connection lost|ECONNREFUSED|ECONNRESET|EPIPE|socket hang up/],
  ['task failed', /"status":"failed".*The task may have run/],
  ['call interrupted', /The call may have run/],
  ['503', /^503 /],
  ['route not run', /Not run: the server is closing/, /^route tool/],
  ['held call gone', /names no call that is waiting/]
]
const ALLOWED_ALONE = [...ALLOWED, ['session lost', /^404 /], ['task lost', /-32602.*task/i]]
const ALLOWED_ON_REDIS = [...ALLOWED, ['notification lost in a move', /^nothing arrived/, /^GET stream/]]

const tally = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1)
const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0)
const linesOf = (file) => readFileSync(file, { encoding: 'utf8', flag: 'a+' }).split('\n').slice(0, -1)
const example = ([first]) => first === undefined ? '' : `, such as: ${String(first).replaceAll('\n', ' ').slice(0, 400)}`

/** Each tenant has owners of the same names. */
function signIn (issuer) {
  return Promise.all(TENANTS.flatMap((tenant) => OWNERS.map(async (sub) => {
    const tokens = {}
    for (const path of PATHS) tokens[path] = await issuer.sign({ sub, tenant, client_id: 'soak', aud: `https://api.example/${path}` })
    return { name: `${tenant}/${sub}`, tenant, sub, tokens }
  })))
}

class Visitors {
  count = 0
  succeeded = new Map(TRAFFIC.map(({ kind }) => [kind, 0]))
  excused = new Map()
  marks = new Map()
  leaks = []
  failures = []
  stuck = 0
  agent = new http.Agent({ keepAlive: true })

  constructor (fleet, callers) {
    Object.assign(this, { fleet, callers })
  }

  /** A long visit takes two seconds, so that a restart is sure to meet it. */
  async visit (index, isLong) {
    const { fleet, callers, agent } = this
    const { kind, path, run } = TRAFFIC[index % TRAFFIC.length]
    const caller = callers[this.count++ % callers.length]
    // A stranger differs only in its tenant, or only in its name.
    const strangers = callers.filter(({ tenant, sub }) => (tenant === caller.tenant) !== (sub === caller.sub))
    const visit = new Visit({ fleet, agent, caller, stranger: strangers[Math.floor(index / TRAFFIC.length) % strangers.length], path, isLong })
    const { epoch } = fleet
    let outcome = 'succeeded'
    try {
      await run(visit)
      tally(this.succeeded, kind)
    } catch ({ message }) {
      outcome = message
      const allowed = fleet.isCluster ? ALLOWED_ON_REDIS : ALLOWED_ALONE
      const [excuse] = allowed.find(([, pattern, kinds = /./]) => pattern.test(message) && kinds.test(kind)) ?? []
      if (message === 'still working') this.stuck++
      else if (excuse && fleet.wasTroubledSince(epoch)) tally(this.excused, excuse)
      else this.failures.push(`${kind}: ${message}`)
    }
    visit.end()
    this.leaks.push(...visit.leaks)
    for (const [mark, hasRun] of visit.marks) this.marks.set(mark, { hasRun, story: `${kind}: ${outcome}` })
  }

  quickVisits (count) {
    return repeat(count, (index) => this.visit(index, false), 24)
  }
}

async function restartUnderLoad (fleet, visitors, signals) {
  let [isOver, next] = [false, 0]
  const keepVisiting = async (indexOf, isLong) => {
    do await visitors.visit(indexOf(), isLong).then(() => sleep(20))
    while (!isOver) // eslint-disable-line no-unmodified-loop-condition
  }
  const load = Promise.all(TRAFFIC.flatMap((_, index) => [keepVisiting(() => index, true), keepVisiting(() => next++, false)]))
  try {
    for (const signal of signals) {
      await sleep(3000)
      await fleet.restart(signal)
    }
  } finally {
    isOver = true
    await load
  }
}

async function weigh (fleet, visitors, count) {
  await visitors.quickVisits(count)
  // Tasks that are kept in memory count until they expire.
  await sleep(fleet.isCluster ? 500 : fleet.options.ttl + 1000)
  return Promise.all(fleet.instances.map(({ ask }) => ask()))
}

function report (name, { count, succeeded, excused, marks, leaks, failures, stuck }, { runsFile, errorsFile }) {
  const [runs, errors] = [new Map(), linesOf(errorsFile)]
  for (const mark of linesOf(runsFile)) tally(runs, mark)
  const twice = [...runs.values()].filter((times) => times > 1).length
  const untrue = [...marks].filter(([mark, { hasRun }]) => hasRun !== undefined && hasRun !== runs.has(mark)).map(([, { story }]) => story)
  const fewest = Math.min(...succeeded.values())
  const excuses = [...excused].sort().map(([excuse, times]) => `${times} ${excuse}`).join(', ')
  check(fewest >= scaled(100), `${name}: ${count} visits of ${succeeded.size} kinds, and each kind succeeded at least ${fewest} times`)
  check(leaks.length === 0, `${leaks.length} answers or notifications reached the wrong caller or tenant${example(leaks)}`)
  check(twice + untrue.length === 0, `${runs.size} calls ran: ${twice} twice, and ${untrue.length} answers were wrong about whether theirs had run${example(untrue)}`)
  check(excused.size > 0, `${sum(excused.values())} visits met a restart and failed as documented: ${excuses}`)
  check(failures.length + errors.length === 0, `${failures.length} failed otherwise${example(failures)}; ${errors.length} errors were logged${example(errors)}`)
  check(stuck === 0, `${stuck} tasks stayed working`)
}

async function soak ({ name, count, signals, visits, ttl }, issuer, folder, redis) {
  const files = { runsFile: join(folder, `runs ${name}`), errorsFile: join(folder, `errors ${name}`) }
  const fleet = new Fleet({ ...files, issuer: issuer.url, redisPort: redis?.port, ttl })
  const visitors = new Visitors(fleet, await signIn(issuer))
  try {
    await repeat(count, () => fleet.add())
    await restartUnderLoad(fleet, visitors, signals)
    // The first lot warms up: compiled code counts as heap.
    const before = await weigh(fleet, visitors, visits)
    const after = await weigh(fleet, visitors, visits)
    report(name, visitors, files)
    check(fleet.crashes.length === 0, `${signals.length} restarts, half by SIGKILL and half by SIGTERM: ${fleet.crashes.length} crashes or hung shutdowns${example(fleet.crashes)}`)
    const [begun, ended, open] = ['begun', 'ended', 'open'].map((field) => sum(after.map((state) => state[field])))
    check(begun > 0 && begun === ended && open === 0, `hooks saw ${begun} calls begin and ${ended} end, and ${open} calls or streams are left`)
    const heaps = (states) => states.map(({ heap }) => mib(heap)).join(' and ')
    check(after.every(({ heap }, index) => heap - before[index].heap < MAX_HEAP_GROWTH), `heap ${heaps(before)} before the last ${visits} visits, ${heaps(after)} after`)
  } finally {
    visitors.agent.destroy()
    await fleet.stop()
  }
}

export async function wholeProduct () {
  const folder = mkdtempSync(join(tmpdir(), 'mcp-soak-'))
  const teardowns = [() => rmSync(folder, { recursive: true })]
  const scope = { teardown: (step) => teardowns.unshift(step) }
  try {
    const issuer = await startIssuer(scope)
    await soak(ALONE, issuer, folder)
    if (!isInstalled(REDIS_SERVER)) return print(`  skipped on Redis: ${REDIS_SERVER} is not installed`)
    await soak(ON_REDIS, issuer, folder, await startRedis(scope))
  } finally {
    for (const step of teardowns) await step()
  }
}
