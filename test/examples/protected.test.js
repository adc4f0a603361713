import { execSync } from 'node:child_process'
import { chromium } from 'playwright-core'
import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { send, until } from '../support/http.js'
import { modern, rpc } from '../support/messages.js'
import { needs, serve } from '../support/process.js'
import { shakeHands } from '../support/servers.js'

async function start (t) {
  const example = await serve(t, 'examples/protected.js')
  await until(() => /user-2: .*\n/.test(example.output))
  const pages = [...example.output.matchAll(/As user-\d: (\S+)/g)].map(([, page]) => page)
  return { url: example.url, pages, users: pages.map((page) => ({ authorization: `Bearer ${page.split('token=')[1]}` })) }
}

t.test('401 comes before every refusal, sessions have owners, and the rate limit is by user', async (t) => {
  const { url, users: [one, two] } = await start(t)
  for (const request of [{ headers: { origin: 'null' } }, { method: 'PUT' }, { headers: { 'content-type': 'text/plain' } }, { body: '{' }, { method: 'GET', headers: { 'mcp-protocol-version': 'x' } }]) {
    t.match(await send(url, request), { status: 401, headers: { 'www-authenticate': 'Bearer realm="mcp"' } })
  }
  for (const setup of CLIENTS) t.equal(await callText(await connect(t, setup, url, { requestInit: { headers: one } }), 'whoami'), 'user-1 at 127.0.0.1')
  t.equal((await send(url, { headers: { ...await shakeHands(url, { headers: one }), ...two }, body: rpc('ping') })).status, 404)
  const statuses = []
  for (let n = 0; n < 60; n++) statuses.push((await send(url, modern('tools/list', {}, { headers: two }))).status)
  t.strictSame(statuses, [...Array(59).fill(200), 429])
  for (let n = 0; n < 55; n++) await send(url, { headers: { authorization: `Bearer guess ${n}` } })
  t.equal((await send(url, {})).status, 429, 'wrong tokens count too')
  t.equal((await send(url, modern('tools/list', {}, { headers: one }))).status, 200)
})

t.test('a page in Chromium uses both eras, and one on another origin cannot', needs('chromium'), async (t) => {
  const { pages: [allowed] } = await start(t)
  const browser = await chromium.launch({ executablePath: execSync('command -v chromium').toString().trim(), args: ['--disable-quic'] })
  t.teardown(() => browser.close())
  const visit = async (address) => {
    const page = await browser.newPage()
    await page.goto(address)
    await page.waitForSelector('#handshake:not(:empty)')
    return page.locator('dd').allTextContents()
  }
  t.strictSame(await visit(allowed), ['401 Bearer realm="mcp"', 'user-1 at 127.0.0.1', 'user-1 at 127.0.0.1; stream 200; DELETE 200'])
  t.strictSame(await visit(allowed.replace('127.0.0.1', 'localhost')), Array(3).fill('TypeError: Failed to fetch'))
})
