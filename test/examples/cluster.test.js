import { readFile, writeFile } from 'node:fs/promises'
import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { send } from '../support/http.js'
import { rpc } from '../support/messages.js'
import { freePort, launch, needs, serve } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

t.test('two instances behind nginx serve every client, and outlive one of them', needs('redis-server', 'nginx'), async (t) => {
  const redis = await startRedis(t)
  const instances = await Promise.all([1, 2].map(() => serve(t, 'examples/cluster.js', { REDIS_URL: `redis://127.0.0.1:${redis.port}` })))
  const ports = [await freePort(), ...instances.map(({ url }) => new URL(url).port)]
  const folder = t.testdir()
  await writeFile(`${folder}/nginx.conf`, (await readFile('examples/nginx.conf', 'utf8')).replace(/:300(\d)/g, (_, index) => `:${ports[index]}`))
  await launch(t, 'nginx', ['-p', folder, '-c', `${folder}/nginx.conf`], /getrlimit/)
  const url = `http://127.0.0.1:${ports[0]}/mcp`

  const headers = await shakeHands(url)
  const pings = [await send(url, { headers, body: rpc('ping') }), await send(url, { headers, body: rpc('ping') })]
  t.strictSame(pings.map(({ last }) => last.result), [{}, {}])
  t.not(pings[0].headers['x-instance'], pings[1].headers['x-instance'])
  const clients = []
  for (const setup of [...CLIENTS, ...CLIENTS]) clients.push(await connect(t, setup, url))
  for (const client of clients) t.equal(await callText(client, 'add', { a: 1, b: 2 }), '3')
  await instances[0].stop('SIGKILL')
  for (const client of clients) t.equal(await callText(client, 'add', { a: 2, b: 2 }), '4')
})
