import assert from 'node:assert'
import autocannon from 'autocannon'
import { send } from '../test/support/http.js'
import { modern, wire } from '../test/support/messages.js'
import { shakeHands } from '../test/support/servers.js'
import { taskClient, TASKS } from '../test/support/tasks.js'
import { startChild } from './child.js'

const CONNECTIONS = 10
const SLICE_SECONDS = 0.12
const ROUNDS = 24
/** The SDK's cost levels off after some 5,000 requests, and bare Fastify's after some 20,000. */
const WARM_UP = { requests: 25_000, ms: 7000 }

export function quantile (values, share) {
  const sorted = values.toSorted((a, b) => a - b)
  const position = (sorted.length - 1) * share
  return sorted[Math.floor(position)] + (sorted[Math.ceil(position)] - sorted[Math.floor(position)]) * (position % 1)
}

/** Runs the scenario's call as a task, and gives the request that reads its result. */
async function pollOfFinishedTask (url, { body }) {
  const client = taskClient(url)
  const { taskId } = (await client.call('add_later', body.params.arguments)).last.result
  await client.reaches(taskId, 'completed')
  return modern('tasks/get', { taskId }, { headers: { 'mcp-name': taskId }, capabilities: { extensions: { [TASKS]: {} } } })
}

/** Starts a contender's processes, and checks its answer. */
async function enter (scenario, { session, relayed, polls, ...options }, redisPort, children) {
  const servers = await Promise.all(Array.from({ length: relayed ? 2 : 1 }, () => startChild('server.js', { ...options, redisPort })))
  children.push(...servers)
  const [home, url] = [servers[0], servers.at(-1)].map(({ origin }) => origin + (scenario.path ?? '/mcp'))
  const request = polls ? await pollOfFinishedTask(url, scenario.request) : { ...scenario.request, headers: { ...scenario.request.headers, ...(session && await shakeHands(home)) } }
  const { status, text } = await send(url, request)
  assert.equal(status, scenario.status ?? 200, text)
  assert.match(text, scenario.expect)
  return { servers, url, request, amount: CONNECTIONS * 2 }
}

async function slice (entrant, scenario) {
  const { servers, url, request, amount } = entrant
  const usage = async () => (await Promise.all(servers.map(({ ask }) => ask()))).reduce((a, b) => ({ cpu: a.cpu + b.cpu, rss: a.rss + b.rss }))
  const latencies = []
  const before = await usage()
  let began, ended
  const run = autocannon({ url, ...wire(request), connections: CONNECTIONS, amount, sampleInt: 10 })
  run.on('response', (_client, _status, _bytes, ms) => {
    ended = performance.now()
    began ??= ended - ms
    latencies.push(ms)
  })
  const { non2xx, errors } = await run
  const after = await usage()
  assert.equal(errors, 0)
  assert.equal(non2xx, scenario.status ? latencies.length : 0)
  const rate = latencies.length / (ended - began) * 1000
  entrant.amount = Math.max(CONNECTIONS * 2, Math.round(rate * SLICE_SECONDS))
  return { rate, cpu: (after.cpu - before.cpu) / latencies.length, p99: quantile(latencies, 0.99), rss: after.rss, non2xx }
}

async function warmUp (entrant, scenario) {
  const deadline = performance.now() + WARM_UP.ms
  for (let sent = 0; sent < WARM_UP.requests && performance.now() < deadline; sent += entrant.amount) await slice(entrant, scenario)
  process.stderr.write('.')
}

/** Returns each contender's slices. Those at one index ran in the same round, so they make a pair. */
export async function measure (scenario, redisPort) {
  const slices = Object.fromEntries(Object.keys(scenario.contenders).map((name) => [name, []]))
  for (let generation = 0; generation < (scenario.processes ?? 1); generation++) {
    const children = []
    try {
      const entrants = await Promise.all(Object.entries(scenario.contenders).map(async ([name, options]) => [name, await enter(scenario, options, redisPort, children)]))
      for (const [, entrant] of entrants) await warmUp(entrant, scenario)
      for (let round = 0; round < ROUNDS; round++) {
        // Each round begins with another contender, so that none always runs behind the same one's garbage collector.
        entrants.push(entrants.shift())
        for (const [name, entrant] of round % 4 < 2 ? entrants : entrants.toReversed()) slices[name].push(await slice(entrant, scenario))
        process.stderr.write('#')
      }
    } finally {
      await Promise.all(children.map(({ stop }) => stop()))
    }
  }
  return slices
}
