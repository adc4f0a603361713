// Hosts the puppet, and calls it as clients of both eras.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { oauth } from 'fastify-mcp-era/oauth'
import { stdioServer } from 'fastify-mcp-era/stdio'
import { CAN_ASK } from '../support/asking.js'
import { open, send, until } from '../support/http.js'
import { bearer, RESOURCE, startIssuer } from '../support/issuer.js'
import { handshake, modern } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const PUPPET = fileURLToPath(new URL('fixture-puppet.js', import.meta.url))

export const OWNERS = { sessions: { owner: ({ headers }) => headers['x-user'] } }
export const as = (user, more) => ({ 'x-user': user, ...more })
export const reportIn = ({ result }) => JSON.parse(result.content[0].text)

/** `rewrite` changes the script for the processes that start later, and `pids` lists all that have. */
export function puppet (t, script = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'puppet-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  const file = join(folder, 'script.json')
  const rewrite = (script) => writeFileSync(file, JSON.stringify(script))
  rewrite(script)
  const pids = () => existsSync(`${file}.starts`) ? readFileSync(`${file}.starts`, 'utf8').trim().split('\n').map(Number) : []
  const program = { command: process.execPath, args: [PUPPET, file] }
  const personal = ({ headers }) => ({ ...program, env: { TOKEN: headers['x-token'] ?? headers['x-user'] } })
  return { program, personal, rewrite, pids }
}

export async function host (t, script, { isPersonal, prepare, endpoint, ...options } = {}) {
  const made = puppet(t, script)
  const server = stdioServer(isPersonal ? made.personal : made.program, options)
  prepare?.(server)
  return { ...made, server, ...await serveLegs(t, server, endpoint) }
}

/** `withScope` gives the headers of one user's token. `auth` makes the option of an endpoint. */
export async function signIn (t) {
  const issuer = await startIssuer(t)
  return {
    auth: () => oauth({ resource: RESOURCE, issuer: issuer.url }),
    withScope: async (scope) => ({ ...bearer(await issuer.sign({ scope })), 'x-token': scope })
  }
}

function caller (url, build) {
  const request = async (method, params) => (await send(url, build(method, params))).last
  const call = (args, more) => request('tools/call', { name: 'do', arguments: args, ...more })
  const report = async (args) => reportIn(await call(args))
  return {
    request,
    call,
    report,
    start: (args, more) => open(url, build('tools/call', { name: 'do', arguments: args, ...more })),
    /** Waits until the program has got a message that `matches`, and returns it. */
    received: (matches) => until(async () => (await report()).seen.find(matches))
  }
}

export const modernCaller = (url, headers, capabilities = CAN_ASK) => ({
  ...caller(url, (method, params) => modern(method, params, { headers, capabilities })),
  listen: (notifications) => open(url, modern('subscriptions/listen', { notifications }, { headers }))
})

export async function sessionCaller (url, sent, capabilities = CAN_ASK) {
  const headers = await shakeHands(url, { headers: sent, capabilities })
  let id = 0
  return {
    ...caller(url, (method, params) => handshake(method, params, { headers, id: ++id })),
    headers,
    post: (message) => send(url, { headers, body: { jsonrpc: '2.0', ...message } }),
    listen: () => open(url, { method: 'GET', headers })
  }
}

export const heard = (stream, method) => until(() => stream.messages.find((message) => message.method?.endsWith(method)))
