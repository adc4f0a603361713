// One contender in a process of its own. It answers each message with what it has used so far.
import Fastify from 'fastify'
import { CONTENDERS } from './contenders.js'

const { kind, ...options } = JSON.parse(process.argv[2])
const app = Fastify({ bodyLimit: 4 * 2 ** 20 })
app.get('/health', () => ({ healthy: true }))
CONTENDERS[kind](app, options)
process.on('disconnect', () => process.exit()).on('message', () => {
  const { user, system } = process.cpuUsage()
  process.send({ cpu: user + system, rss: process.memoryUsage.rss() })
})
process.send(await app.listen({ host: '127.0.0.1', port: 0 }))
