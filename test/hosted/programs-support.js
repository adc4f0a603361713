import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { stdioServer } from 'fastify-mcp-era/stdio'
import { send } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const FIXTURE = fileURLToPath(new URL('programs-fixture.cjs', import.meta.url))

export const faulty = (args = [], rest) => ({ command: process.execPath, args: [FIXTURE, ...args], ...rest })
export const byHeader = { sessions: { owner: (request) => request.headers['x-user'] } }

/** A zombie has ended, and only waits for its parent to take note. */
export const isRunning = (pid) => /^[^Z]/.test(String(spawnSync('ps', ['-o', 'stat=', '-p', pid]).stdout).trim())

/** `call` is a modern call, and `session` gives one on a new session. Both give a text or a JSON-RPC error. */
export async function host (t, program, options = { shared: true }) {
  const { app, url } = await serveLegs(t, stdioServer(program, options))
  const outcome = ({ last }) => last.error ?? last.result.content[0].text
  const call = async (name, args = {}, user) =>
    outcome(await send(url, modern('tools/call', { name, arguments: args }, { headers: { 'x-user': user } })))
  let lastId = 0
  async function session (user) {
    const headers = await shakeHands(url, { headers: { 'x-user': user } })
    return async (name, args = {}) => outcome(await send(url, { headers, body: rpc('tools/call', { name, arguments: args }, ++lastId) }))
  }
  const logged = (pattern) => app.lines.filter((line) => pattern.test(`${line.msg} ${line.stderr}`))
  return { app, url, call, session, logged }
}
