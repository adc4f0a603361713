// Runs alone, because it has V8 count every block of code that runs.
// The work for one more session or subscription must not grow with the number that are there.
import { Session } from 'node:inspector/promises'
import t from 'tap'

const inspector = new Session()
inspector.connect()
await inspector.post('Profiler.enable')
// V8 counts only in code that is loaded after this.
await inspector.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true })
const { default: Fastify } = await import('fastify')
const { default: mcpEra } = await import('fastify-mcp-era')
const { typedServer } = await import('fastify-mcp-era/typed')
const { initialize, rpc, wire } = await import('../support/messages.js')

/** How many functions and blocks of this package run. */
async function stepsOf (work) {
  await inspector.post('Profiler.takePreciseCoverage')
  await work()
  const { result } = await inspector.post('Profiler.takePreciseCoverage')
  const ranges = result.filter(({ url }) => url.includes('/dist/plugin/')).flatMap(({ functions }) => functions).flatMap(({ ranges }) => ranges)
  return ranges.reduce((sum, { count }) => sum + count, 0)
}

async function serve (t, sessions) {
  const server = typedServer({ name: 'a', version: '1' }, { sessions })
  const app = Fastify().register(mcpEra, server.legs)
  t.teardown(() => app.close())
  const inject = (request, more) => app.inject({ url: '/mcp', ...wire(request), ...more })
  const begin = async () => ({ 'mcp-session-id': (await inject({ body: initialize() })).headers['mcp-session-id'] })
  return { server, inject, begin }
}

async function repeat (count, work) {
  for (let index = 0; index < count; index++) await work(index)
}

t.test('a new session at the cap takes the same steps among 20 others as among 600, most of them in use', async (t) => {
  const steps = []
  for (const max of [20, 600]) {
    const { server, inject, begin } = await serve(t, { max })
    await repeat(max * 0.9, async () => inject({ method: 'GET', headers: await begin() }, { payloadAsStream: true }))
    await repeat(max * 0.1 + 1, begin)
    steps.push(await stepsOf(() => repeat(20, begin)))
    t.has(server.stats(), { sessions: max, streams: max * 0.9 })
  }
  t.ok(steps[0] > 1000 && steps[1] < steps[0] * 1.05, steps.join(' and '))
})

t.test('a subscription does not serialize those before it', async (t) => {
  const { server, inject, begin } = await serve(t, {})
  server.resource('note://{id}', { name: 'note' }, () => '')
  const headers = await begin()
  const subscribe = (id) => inject({ headers, body: rpc('resources/subscribe', { uri: `note://${id}` }) })
  t.strictSame((await subscribe('first')).json().result, {})
  const serialized = t.capture(JSON, 'stringify', JSON.stringify)
  await repeat(20, subscribe)
  t.strictSame(serialized().filter(({ returned }) => returned.includes('note://first')), [])
})
