import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import Fastify from 'fastify'
import t from 'tap'
import { drainable } from '../../examples/drain.js'
import { send, start } from '../support/http.js'

const GET = { method: 'GET' }

async function startApp (address) {
  const app = Fastify()
  const drainAndClose = drainable(app, 500)
  await app.get('/', () => ({ served: true })).listen(address)
  return { app, drainAndClose }
}

t.test('on a Unix socket, a drain serves the connections that the kernel has queued, and takes no more', async (t) => {
  const folder = await mkdtemp(`${tmpdir()}/drain-`)
  t.teardown(() => rm(folder, { recursive: true }))
  const socketPath = `${folder}/mcp.sock`
  const { drainAndClose } = await startApp({ path: socketPath })

  // These connect within this turn of the event loop, so the server has accepted none when the drain begins.
  const queued = Array.from({ length: 20 }, () => start('http://localhost/', GET, { socketPath }).response)
  const closed = drainAndClose()
  t.strictSame((await Promise.all(queued)).map((response) => response.resume().statusCode), Array(20).fill(200))
  await t.rejects(send('http://localhost/', GET, { socketPath }), { code: 'ENOENT' })
  await closed
})

t.test('on a port, a drain takes no more connections', async (t) => {
  const { app, drainAndClose } = await startApp({ host: '127.0.0.1', port: 0 })
  const url = app.listeningOrigin
  t.equal((await send(url, GET)).status, 200)
  const closed = drainAndClose()
  await t.rejects(send(url, GET), { code: 'ECONNREFUSED' })
  await closed
})
