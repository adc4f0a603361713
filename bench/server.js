// One contender in a process of its own. It answers each message with what it has used so far.
const { kind, peer, ...options } = JSON.parse(process.argv[2])

async function startPeer () {
  const { PEERS } = await import('./peers/contenders.js')
  return PEERS[peer](options)
}

async function startFastify () {
  const { default: Fastify } = await import('fastify')
  const { CONTENDERS } = await import('./contenders.js')
  const app = Fastify({ bodyLimit: 4 * 2 ** 20 })
  app.get('/health', () => ({ healthy: true }))
  await CONTENDERS[kind](app, options)
  return app.listen({ host: '127.0.0.1', port: 0 })
}

process.on('disconnect', () => process.exit()).on('message', () => {
  // Only a measure of memory exposes the collector. The second pass takes what the first one finalized.
  globalThis.gc?.()
  globalThis.gc?.()
  const { user, system } = process.cpuUsage()
  const { rss, heapUsed, external } = process.memoryUsage()
  process.send({ cpu: user + system, rss, held: heapUsed + external })
})
process.send(await (peer === undefined ? startFastify() : startPeer()))
