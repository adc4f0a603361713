import { existsSync } from 'node:fs'
import { mkdtemp, rm, stat, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import Fastify from 'fastify'
import t from 'tap'
import { drainable, listenOnSocket } from '../../examples/drain.js'
import { send, start, until } from '../support/http.js'

const GET = { method: 'GET' }

async function startApp (socket) {
  const app = Fastify()
  const drainAndClose = drainable(app, { socket, drainMs: 500 })
  app.get('/', () => ({ served: true }))
  await (socket ? listenOnSocket(app, socket) : app.listen({ host: '127.0.0.1', port: 0 }))
  return { app, drainAndClose }
}

async function newSocketPath (t) {
  const folder = await mkdtemp(`${tmpdir()}/drain-`)
  t.teardown(() => rm(folder, { recursive: true }))
  return `${folder}/mcp.sock`
}

t.test('on a Unix socket, a drain serves the connections that the kernel has queued, and takes no more', async (t) => {
  const socketPath = await newSocketPath(t)
  const { drainAndClose } = await startApp(socketPath)

  // These connect within this turn of the event loop, so the server has accepted none when the drain begins.
  const queued = Array.from({ length: 20 }, () => start('http://localhost/', GET, { socketPath }).response)
  const closed = drainAndClose()
  t.strictSame((await Promise.all(queued)).map((response) => response.resume().statusCode), Array(20).fill(200))
  await until(() => !existsSync(socketPath))
  await t.rejects(send('http://localhost/', GET, { socketPath }), { code: 'ENOENT' })
  await closed
})

t.test('a replacement that starts during the drain keeps the socket, and a leftover file stops nobody', async (t) => {
  const socketPath = await newSocketPath(t)
  await writeFile(socketPath, '')
  const closed = (await startApp(socketPath)).drainAndClose()
  await until(() => !existsSync(socketPath))
  const { app } = await startApp(socketPath)
  t.teardown(() => app.close())
  await closed
  t.equal((await send('http://localhost/', GET, { socketPath })).status, 200)
  t.equal((await stat(socketPath)).mode & 0o002, 0o002, 'another user can connect')
})

t.test('on a port, a drain takes no more connections', async (t) => {
  const { app, drainAndClose } = await startApp()
  const url = app.listeningOrigin
  t.equal((await send(url, GET)).status, 200)
  const closed = drainAndClose()
  await t.rejects(send(url, GET), { code: 'ECONNREFUSED' })
  await closed
})
