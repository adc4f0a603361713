import t from 'tap'
import { refused } from '../support/endpoint.js'
import { sleep } from '../support/http.js'
import { guarded, newKey, now, startIssuer } from '../support/issuer.js'

const MINUTE = 60_000
const fetchesOf = (issuer) => issuer.asked.filter((path) => path === '/keys').length

/** Stops the clock, and returns a function that moves it. */
function stopClock (t) {
  let time = Date.now()
  t.intercept(Date, 'now', { value: () => time })
  return (ms) => { time += ms }
}

t.test('metadata is looked for in the order of the specification', async (t) => {
  const places = ['/.well-known/oauth-authorization-server/realm', '/.well-known/openid-configuration/realm', '/realm/.well-known/openid-configuration']
  for (const [index, place] of places.entries()) {
    const issuer = await startIssuer(t, '/realm/')
    issuer.pages = { [place]: issuer.metadata, '/keys': issuer.pages['/keys'] }
    const { status } = await guarded({ issuer: issuer.url })
    t.strictSame(issuer.asked, [], 'the boot does not need the issuer')
    t.equal(await status(await issuer.sign()), 200)
    t.strictSame(issuer.asked, [...places.slice(0, index + 1), '/keys'])
  }
})

t.test('jwksUri takes the place of discovery', async (t) => {
  const issuer = await startIssuer(t)
  const { status } = await guarded({ issuer: issuer.url, jwksUri: issuer.metadata.jwks_uri })
  t.equal(await status(await issuer.sign()), 200)
  t.strictSame(issuer.asked, ['/keys'])
})

for (const [logged, spoil] of [
  [/ECONNREFUSED/, (issuer) => issuer.stop()],
  [/status 500/, (issuer) => { issuer.isDown = true }],
  [/its issuer is "https:\/\/other.example"/, ({ metadata }) => { metadata.issuer = 'https://other.example' }],
  [/no https "jwks_uri"/, ({ metadata }) => { delete metadata.jwks_uri }],
  [/malformed/, ({ pages }) => { pages['/keys'] = { keys: 1 } }],
  [/JSON/, ({ pages }) => { pages['/keys'] = (response) => response.end('<html>') }],
  [/status 204/, ({ pages }) => { pages['/keys'] = (response) => response.writeHead(204).end() }],
  [/status 302/, ({ pages }) => { pages['/keys'] = (response) => response.writeHead(302, { location: '/moved' }).end() }],
  [/over 1 MiB/, ({ pages }) => { pages['/keys'] = { keys: [], padding: 'x'.repeat(2 ** 20) } }],
  [/timeout/, ({ pages }) => { pages['/keys'] = () => {} }]
]) {
  t.test(`an unusable issuer gives 503, and the log says why: ${logged}`, async (t) => {
    const issuer = await startIssuer(t)
    spoil(issuer)
    const { app, call } = await guarded({ issuer: issuer.url })
    refused(t, await call(await issuer.sign()), 503, -32603, /issuer is unavailable/)
    t.match(app.lines.find(({ err }) => err).err.message, logged)
  })
}

t.test('keys rotate, with or without key ids', async (t) => {
  const advance = stopClock(t)
  const issuer = await startIssuer(t)
  const { status } = await guarded({ issuer: issuer.url })
  t.equal(await status(await issuer.sign()), 200)
  for (const kid of ['second', 'first', undefined]) {
    const key = await newKey(kid)
    issuer.publish(issuer.key, key)
    t.equal(await status(await issuer.sign({}, key)), 200)
    advance(5000)
  }
  t.equal(await status(await issuer.sign({}, await newKey())), 401)
})

t.test('unknown key ids cannot flood the issuer, up or down', async (t) => {
  const advance = stopClock(t)
  const issuer = await startIssuer(t)
  const { status } = await guarded({ issuer: issuer.url, jwksUri: issuer.metadata.jwks_uri })
  async function flood () {
    const statuses = new Set()
    for (let round = 0; round < 3; round++) {
      const send = async (_, n) => statuses.add(await status(await issuer.sign({}, { ...issuer.key, kid: `${round}-${n}` })))
      await Promise.all(Array.from({ length: 10 }, send))
    }
    return [...statuses, fetchesOf(issuer)]
  }
  t.strictSame(await flood(), [401, 2])
  issuer.isDown = true
  advance(5000)
  t.strictSame(await flood(), [503, 3])
  t.equal(await status(await issuer.sign()), 200, 'a known key still works')
  issuer.isDown = false
  advance(5000)
  t.strictSame(await flood(), [401, 4])
})

t.test('a withdrawn key stops working, and no key outlasts an hour without its issuer', async (t) => {
  const advance = stopClock(t)
  const issuer = await startIssuer(t)
  const { status } = await guarded({ issuer: issuer.url })
  t.equal(await status(await issuer.sign()), 200)
  const next = await newKey('next')
  issuer.publish(next)
  advance(5 * MINUTE)
  for (let tries = 0; tries < 1000 && await status(await issuer.sign()) === 200; tries++) await sleep(10)
  t.equal(await status(await issuer.sign()), 401)
  issuer.isDown = true
  advance(59 * MINUTE)
  t.equal(await status(await issuer.sign({}, next)), 200)
  advance(MINUTE)
  t.equal(await status(await issuer.sign({}, next)), 503)
})

t.test('a remembered token expires', async (t) => {
  const advance = stopClock(t)
  const issuer = await startIssuer(t)
  const { status } = await guarded({ issuer: issuer.url })
  const token = await issuer.sign({ exp: now() + 10 })
  t.equal(await status(token), 200)
  advance(10_000)
  t.equal(await status(token), 401)
})

t.test('a token is remembered for a minute', async (t) => {
  const advance = stopClock(t)
  const issuer = await startIssuer(t)
  const { status, seen } = await guarded({ issuer: issuer.url })
  const token = await issuer.sign()
  /** A remembered token gives the very same `mcpAuth`. */
  const present = async () => await status(token) === 200 && seen.at(-1)
  const first = await present()
  advance(MINUTE - 1)
  t.equal(await present(), first)
  advance(1)
  t.not(await present(), first)
})
