// Playwright's server, as published. It bundles its own copy of the SDK, and keeps a browser between calls.
import { execSync } from 'node:child_process'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createConnection } from '@playwright/mcp'
import Fastify from 'fastify'
import { chromium } from 'playwright-core'
import t from 'tap'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { AUTO, callText, connect, DEFAULT, V1 } from '../support/clients.js'
import { listen } from '../support/http.js'
import { needs } from '../support/process.js'
import { serveLegs } from '../support/servers.js'

const PAGE = '<title>Counter</title><link rel="icon" href="data:,"><button onclick="this.textContent++">0</button>'
// No name resolves, so the page's address is all that the browser can reach.
const OFFLINE = ['--disable-background-networking', '--disable-component-update', '--disable-quic', '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1']

t.test('a browser keeps its page between the calls of one owner or session, and from all others', needs('chromium'), async (t) => {
  const outputDir = await mkdtemp(join(tmpdir(), 'playwright-mcp-'))
  t.teardown(() => rm(outputDir, { recursive: true, force: true }))
  const { origin } = new URL(await listen(t, Fastify().get('/', (_request, reply) => reply.type('text/html').send(PAGE))))
  const browser = await chromium.launch({ executablePath: execSync('command -v chromium').toString().trim(), args: OFFLINE })
  t.teardown(() => browser.close())

  const config = { outputDir, network: { allowedOrigins: [origin] }, timeouts: { settle: 0 } }
  const server = sdkServer(() => createConnection(config, () => browser.newContext()), { shared: 'owner', sessions: { owner: ({ headers }) => headers['x-user'] } })
  const { url } = await serveLegs(t, server)
  const as = (user, setup = AUTO) => connect(t, setup, url, { requestInit: { headers: { 'x-user': user } } })
  const visit = async (client) => t.match(await callText(client, 'browser_navigate', { url: origin }), 'Page Title: Counter')
  const click = (client) => callText(client, 'browser_click', { target: 'button' })
  /** The button's number, or the address of a page that has none. */
  async function seen (client) {
    const snapshot = await callText(client, 'browser_snapshot')
    return (/button "(\d+)"/.exec(snapshot) ?? /Page URL: (\S+)/.exec(snapshot))?.[1] ?? snapshot
  }

  const [ada, bob] = [await as('ada'), await as('bob')]
  t.equal(ada.getServerVersion().name, 'api')
  t.ok((await ada.listTools()).tools.some(({ name }) => name === 'browser_navigate'))
  await visit(ada)
  await click(ada)
  await click(await as('ada'))
  t.strictSame([await seen(ada), await seen(bob)], ['2', 'about:blank'])
  await visit(bob)
  await click(bob)
  t.strictSame([await seen(ada), await seen(bob)], ['2', '1'])

  for (const setup of [DEFAULT, V1]) {
    const session = await as('ada', setup)
    t.equal(await seen(session), 'about:blank', `${setup.name}: a session has a server of its own`)
    await visit(session)
    await click(session)
    t.strictSame([await seen(session), await seen(ada)], ['1', '2'])
  }

  await server.endSessions('ada')
  t.strictSame([await seen(ada), await seen(bob)], ['about:blank', '1'])
})
