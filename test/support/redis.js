import { once } from 'node:events'
import net from 'node:net'
import { Redis } from 'ioredis'
import { createInstance } from '../redis/instance.js'
import { listen, open, send, until } from './http.js'
import { rpc } from './messages.js'
import { freePort, launch, REDIS_SERVER } from './process.js'

/** A real Redis on a private port, with no persistence. */
export async function startRedis (t) {
  const port = await freePort()
  const start = () => launch(t, REDIS_SERVER, ['--port', port, '--bind', '127.0.0.1', '--save', ''], /Ready to accept/)
  let server = await start()
  const client = new Redis({ host: '127.0.0.1', port, retryStrategy: () => 50, maxRetriesPerRequest: null }).on('error', () => {})
  t.teardown(() => client.disconnect())
  return { port, client, signal: (name) => server.signal(name), stop: () => server.stop(), start: async () => { server = await start() } }
}

/** One instance's way to Redis. A test can `cut` it, `hold` back the replies to commands while pub/sub goes on, `stall` pub/sub, or change its `target`. */
export async function startProxy (t, target) {
  const sockets = new Set()
  const subscribers = new Set()
  const proxy = { isCut: false, target }
  let held
  const server = net.createServer((near) => {
    if (proxy.isCut) return near.destroy()
    const far = net.connect(proxy.target, '127.0.0.1')
    for (const socket of [near, far]) sockets.add(socket.on('error', () => {}))
    near.on('data', (bytes) => { if (bytes.includes('subscribe')) subscribers.add(far) }).pipe(far)
    far.on('data', (bytes) => held && !subscribers.has(far) ? held.push(() => near.write(bytes)) : near.write(bytes))
    far.on('end', () => near.end())
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const cut = () => {
    proxy.isCut = true
    for (const socket of sockets) socket.destroy()
  }
  const hold = () => {
    const replies = held = []
    const release = () => {
      held = undefined
      for (const deliver of replies) deliver()
    }
    return { replies, release }
  }
  const stall = () => {
    for (const socket of subscribers) socket.pause()
    return () => { for (const socket of subscribers) socket.resume() }
  }
  t.teardown(() => { cut(); server.close() })
  return Object.assign(proxy, { port: server.address().port, cut, hold, stall })
}

/** Resolves once all of them serve sessions, unless the test says that Redis `isAway`. */
export async function startInstances (t, { port }, count, { isAway, ...options } = {}) {
  const instances = []
  // One at a time, because a boot blocks the process, and would use up the timeout of another one's first connection.
  while (instances.length < count) {
    const instance = createInstance(port, options)
    instances.push({ ...instance, url: await listen(t, instance.app) })
    if (!isAway) await until(() => instance.server.stats().ready)
  }
  return instances
}

export const warnings = ({ app }) => app.lines.filter(({ level }) => level >= 40)

export const callsOf = async ({ client }, command) =>
  Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await client.info('commandstats'))?.[1] ?? 0)

export const keyOf = (headers) => `mcp:/mcp:session:${headers['mcp-session-id']}`

/** The ids of the events that a stream has carried so far. */
export const eventIds = ({ text }) => Array.from(text.matchAll(/^id: (.+)\n/gm), ([, id]) => id)

export function resume (url, headers, eventId) {
  return open(url, { method: 'GET', headers: { ...headers, 'last-event-id': eventId } })
}

/** Subscribes to channels, and collects what instances publish there in `payloads`. */
export async function subscribe (t, redis, ...channels) {
  const payloads = []
  const subscriber = redis.client.duplicate().on('error', () => {})
  t.teardown(() => subscriber.disconnect())
  subscriber.on('message', (_channel, text) => payloads.push(JSON.parse(text)))
  await subscriber.subscribe(...channels)
  return { payloads, get messages () { return payloads.flatMap(({ letters }) => letters) } }
}

export const callTool = (name, id = name, progressToken) => rpc('tools/call', { name, _meta: { progressToken } }, id)

/** What the session's server says of itself. Tries again while the cluster asks for that. */
export async function about (url, headers) {
  const { status, last, text } = await until(async () => {
    const answer = await send(url, { headers, body: callTool('about', String(Math.random())) })
    return answer.status !== 503 && answer
  })
  if (status !== 200) throw new Error(`${status}: ${text}`)
  return JSON.parse(last.result.content[0].text)
}
