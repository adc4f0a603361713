// Runs the official conformance suite against one URL for each kind of leg.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { remoteServer } from 'fastify-mcp-era/remote'
import { stdioServer } from 'fastify-mcp-era/stdio'
import { fixture as sdk1 } from './sdk-1-fixture.js'
import { fixture as sdk } from './sdk-fixture.js'
import { fixture as typed } from './typed-fixture.js'

if (parseInt(process.versions.node) < 22) {
  console.error(`The conformance runner needs Node 22 or later, and this is ${process.version}. The plugin itself runs on Node 20.19.`)
  process.exit(1)
}

/** Why a scenario is left out, if it is. Every other one must pass, scored or not. */
function outOfScope (legs, scenario) {
  if (legs.includes('sdk1') && scenario.startsWith('tasks-')) return 'not scored; SDK 1.x has no tasks extension'
  if (scenario === 'tasks-status-notifications') return 'the suite has no checks for it yet'
}

/** Why a fixture cannot pass a scenario, if that is its only failure. The runner then ends with 1. */
function inexpressible (legs, checks) {
  const failures = checks.filter(({ status }) => status === 'FAILURE').map(({ errorMessage }) => errorMessage)
  if (legs.includes('sdk1') && failures.join() === 'inputRequests missing expected key "user_name"') return 'SDK 1.x cannot name the key of an input request'
  if (legs === 'stdio-sdk1' && failures.join() === 'JSON-RPC error: The client lacks a capability that this request needs: elicitation') return 'a process that serves many calls is initialized once, with every capability'
}

const ALSO_REQUIRED = { '2025-11-25': [], '2026-07-28': ['http-header-validation', 'http-custom-header-server-validation'] }

async function runSuite (url, revision) {
  const folder = await mkdtemp(join(tmpdir(), 'conformance-'))
  const args = ['node_modules/.bin/conformance', 'server', '--url', url, '--requirements', revision, '--output-dir', folder]
  const [exitCode] = await once(spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'inherit'] }), 'close')
  const results = new Map()
  for (const name of await readdir(folder)) {
    results.set(/^server-(.+)-\d{4}-\d\d-\d\dT/.exec(name)[1], JSON.parse(await readFile(join(folder, name, 'checks.json'), 'utf8')))
  }
  await rm(folder, { recursive: true })
  return { exitCode, results }
}

const totals = { passed: 0, failed: 0, skipped: 0 }
function tell (outcome, line) {
  totals[outcome]++
  console.log(`  ${outcome.padEnd(7)} ${line}`)
}

async function serve (legs) {
  const app = Fastify({ logger: { level: 'error' } }).register(mcpEra, { ...legs, allowedHosts: ['127.0.0.1', 'localhost'] })
  apps.push(app)
  return `${await app.listen({ host: '127.0.0.1', port: 0 })}/mcp`
}

const apps = []
const [HANDSHAKE, MODERN] = Object.keys(ALSO_REQUIRED)
const program = (fixture) => ({ command: process.execPath, args: ['test/conformance/program.js', fixture] })

/** What makes each server, and the revisions that it is tried with. A hosted one speaks only the other era. */
const SERVERS = {
  sdk: [() => sdk, HANDSHAKE, MODERN],
  sdk1: [() => sdk1, HANDSHAKE, MODERN],
  typed: [() => typed, HANDSHAKE, MODERN],
  'stdio-sdk1': [() => stdioServer(program('sdk1'), { sessions: { owner: () => 'suite' }, roots: true }), MODERN],
  'stdio-sdk': [() => stdioServer(program('sdk')), HANDSHAKE],
  'remote-sdk1': [async () => remoteServer({ url: await serve({ handshake: sdk1.legs.handshake }) }, { shared: false, roots: true }), MODERN],
  'remote-sdk': [async () => remoteServer({ url: await serve({ modern: sdk.legs.modern }) }), HANDSHAKE]
}

for (const legs of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SERVERS)) {
  const [make, ...revisions] = SERVERS[legs]
  const url = await serve((await make()).legs)
  for (const revision of revisions) {
    const required = ALSO_REQUIRED[revision]
    console.log(`${legs} legs, --requirements ${revision}`)
    const { exitCode, results } = await runSuite(url, revision)
    const isExcused = [...results.values()].some((checks) => inexpressible(legs, checks))
    if (results.size === 0 || exitCode !== (isExcused ? 1 : 0)) tell('failed', `the runner ended with ${exitCode} after ${results.size} scenarios`)
    for (const scenario of required) if (!results.has(scenario)) tell('failed', `${scenario}: did not run`)
    for (const [scenario, checks] of results) {
      const reason = outOfScope(legs, scenario) ?? inexpressible(legs, checks)
      const having = (status) => checks.filter((check) => check.status === status)
      const notes = ['FAILURE', 'WARNING', 'SKIPPED'].flatMap(having).map(({ status, id, errorMessage = '' }) => `\n          ${status} ${id} ${errorMessage}`)
      if (reason) tell('skipped', `${scenario}: ${reason}`)
      else tell(having('SUCCESS').length > 0 && having('FAILURE').length === 0 ? 'passed' : 'failed', scenario + notes.join(''))
    }
  }
  while (apps.length > 0) await apps.pop().close()
}
console.log(`conformance: ${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`)
process.exitCode = totals.failed === 0 ? 0 : 1
