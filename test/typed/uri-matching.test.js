import assert from 'node:assert'
import fc from 'fast-check'
import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { newServer } from '../support/catalog.js'
import { rpc } from '../support/messages.js'

const seeded = { seed: 6570, numRuns: 500 }
const textOf = (characters, maxLength) => fc.string({ unit: fc.constantFrom(...characters), minLength: 1, maxLength })

async function start (t, options) {
  const server = newServer(options).resource('a://fixed', {}, () => '')
  const app = Fastify().register(mcpEra, server.legs)
  t.teardown(() => app.close())
  const ask = async (method, params) => (await app.inject({ method: 'POST', url: '/mcp', body: rpc(method, params) })).json()
  /** Gives the position of the template that serves the URI, and its variables. */
  async function match (templates, uri) {
    try {
      templates.forEach((template, position) => server.resource(template, {}, (variables) => JSON.stringify([position, variables])))
      const { result, error } = await ask('resources/read', { uri })
      assert.notEqual(error?.code, -32603)
      return result && JSON.parse(result.contents[0].text)
    } finally {
      templates.forEach((template) => server.removeResource(template))
    }
  }
  return { server, ask, match }
}

t.test('a URI goes where regular expressions would send it, one template at a time', async (t) => {
  const { match } = await start(t)
  const piece = fc.tuple(textOf('a-/', 2), fc.constantFrom('', '+'))
  const shape = fc.tuple(fc.array(piece, { minLength: 1, maxLength: 3 }), fc.constantFrom('', 'a', '/'))
  let matches = 0
  await fc.assert(fc.asyncProperty(fc.uniqueArray(shape, { minLength: 12, maxLength: 24, selector: JSON.stringify }), textOf('aa--/?', 12), async (shapes, uri) => {
    const write = (variable) => shapes.map(([pieces, end]) => pieces.map(([fixed, operator], n) => fixed + variable(operator, `v${n}`)).join('') + end)
    const fixedLengths = write(() => '').map(({ length }) => length)
    const [expected] = write((operator, name) => `(?<${name}>${operator ? '.' : '[^/?#]'}+)`)
      .map((pattern, value) => [value, new RegExp(`^${pattern}$`).exec(uri)])
      .filter(([, match]) => match).map(([value, { groups }]) => [value, { ...groups }])
      .sort(([a], [b]) => fixedLengths[b] - fixedLengths[a])
    assert.deepStrictEqual(await match(write((operator, name) => `{${operator}${name}}`), uri), expected)
    if (expected) matches++
  }), seeded)
  t.ok(matches > 100, `${matches} matches were compared`)
})

t.test('any values come back from the URI that they expand to', async (t) => {
  const { match } = await start(t)
  const value = fc.string({ unit: 'binary', minLength: 1 })
  await t.resolves(fc.assert(fc.asyncProperty(value, fc.array(value, { minLength: 1 }), value, async (id, path, q) => {
    const uri = `a://${[id, ...path].map(encodeURIComponent).join('/')}?q=${encodeURIComponent(q)}`
    assert.deepStrictEqual(await match(['a://{id}{/path*}{?q}'], uri), [0, { id, path, q }])
  }), seeded))
})

t.test('any template is refused by name, or matches any URI without a fault', async (t) => {
  const { match } = await start(t)
  const template = textOf(['{a}', '{+b}', '{?c}', '{&d*}', '{/e*}', '{#f}', '{', '}', '/', '%'], 4)
  await t.resolves(fc.assert(fc.asyncProperty(template, textOf('acd/?&=#%2', 10), async (template, uri) => {
    await match([template], uri).catch((error) => assert.equal(error.code, 'FST_MCP_INVALID_DEFINITION'))
  }), seeded))
})

t.test('a cursor keeps any name, and a changed one is refused or picks another start', async (t) => {
  const { server, ask } = await start(t, { pageSize: 1 })
  await t.resolves(fc.assert(fc.asyncProperty(fc.string({ unit: 'binary', minLength: 1 }), fc.nat(), fc.string({ maxLength: 2 }), async (name, at, noise) => {
    const names = [name, `${name}a`]
    for (const name of names) server.prompt(name, {}, () => '')
    const { nextCursor: cursor } = (await ask('prompts/list')).result
    assert.equal((await ask('prompts/list', { cursor })).result.prompts[0].name, names[1])
    assert.equal((await ask('resources/list', { cursor })).error.code, -32602)
    const changed = cursor.slice(0, at % cursor.length) + noise + cursor.slice(at % cursor.length + 1)
    const { result, error } = await ask('prompts/list', { cursor: changed })
    assert.ok(result?.prompts.length <= 1 || error.code === -32602)
    for (const name of names) server.removePrompt(name)
  }), { ...seeded, numRuns: 200 }))
})
