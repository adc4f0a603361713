import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { stdioServer } from 'fastify-mcp-era/stdio'
import t from 'tap'
import { PROGRAM } from '../cli/support.js'
import { AUTO, callText, connect } from '../support/clients.js'
import { serveLegs } from '../support/servers.js'

t.test('a handshake program that is slow to start is started once, and not again after its era is found', async (t) => {
  const starts = join(t.testdir(), 'starts')
  const args = ['-c', 'echo $$ >> "$0"; sleep 2.5; exec "$@"', starts, process.execPath, PROGRAM, 'about']
  const { url } = await serveLegs(t, stdioServer({ command: 'sh', args }, { shared: true }))
  const { pid } = JSON.parse(await callText(await connect(t, AUTO, url), 'about'))
  t.strictSame(readFileSync(starts, 'utf8'), `${pid}\n`)
})
