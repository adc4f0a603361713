import assert from 'node:assert'
import fc from 'fast-check'
import t from 'tap'
import { decodeCursor, encodeCursor } from '../../dist/plugin/backends/typed/catalog/cursor.js'
import { UriIndex } from '../../dist/plugin/backends/typed/catalog/uri-index.js'
import { UriTemplate } from '../../dist/plugin/backends/typed/catalog/uri-template.js'

const seeded = { seed: 6570, numRuns: 3000 }
const textOf = (characters, maxLength) => fc.string({ unit: fc.constantFrom(...characters), minLength: 1, maxLength })

function indexOf (templates) {
  const index = new UriIndex()
  templates.forEach((template, position) => index.add(new UriTemplate(template), position))
  return index
}

t.test('the index finds what regular expressions find, one template at a time', async (t) => {
  const piece = fc.tuple(textOf('a-/', 2), fc.constantFrom('', '+'))
  const shape = fc.tuple(fc.array(piece, { minLength: 1, maxLength: 3 }), fc.constantFrom('', 'a', '/'))
  let matches = 0
  fc.assert(fc.property(fc.array(shape, { minLength: 6, maxLength: 12 }), textOf('aa--/?', 12), (shapes, uri) => {
    const write = (variable) => shapes.map(([pieces, end]) => pieces.map(([fixed, operator], n) => fixed + variable(operator, `v${n}`)).join('') + end)
    const fixedLengths = write(() => '').map(({ length }) => length)
    const expected = write((operator, name) => `(?<${name}>${operator ? '.' : '[^/?#]'}+)`)
      .map((pattern, value) => [value, new RegExp(`^${pattern}$`).exec(uri)])
      .filter(([, match]) => match).map(([value, { groups }]) => [value, { ...groups }])
      .sort(([a], [b]) => fixedLengths[b] - fixedLengths[a])
    const found = indexOf(write((operator, name) => `{${operator}${name}}`)).match(uri)
    assert.deepStrictEqual(found.map(({ value, variables }) => [value, variables]), expected)
    matches += expected.length
  }), seeded)
  t.ok(matches > 500, `${matches} matches were compared`)
})

t.test('any values come back from the URI that they expand to', async (t) => {
  const value = fc.string({ unit: 'binary', minLength: 1 })
  const index = indexOf(['a://{id}{/path*}{?q}'])
  fc.assert(fc.property(value, fc.array(value, { minLength: 1 }), value, (id, path, q) => {
    const uri = `a://${[id, ...path].map(encodeURIComponent).join('/')}?q=${encodeURIComponent(q)}`
    assert.deepStrictEqual(index.match(uri).map(({ variables }) => variables), [{ id, path, q }])
  }), seeded)
  t.pass()
})

t.test('any template is refused by name, or matches any URI without a fault', async (t) => {
  const template = textOf(['{a}', '{+b}', '{?c}', '{&d*}', '{/e*}', '{#f}', '{', '}', '/', '%'], 4)
  fc.assert(fc.property(template, textOf('acd/?&=#%2', 10), (template, uri) => {
    try {
      indexOf([template]).match(uri)
    } catch (error) {
      assert.equal(error.code, 'FST_MCP_INVALID_DEFINITION')
    }
  }), seeded)
  t.pass()
})

t.test('a cursor keeps any key, and a changed one is refused or is the cursor of another key', async (t) => {
  fc.assert(fc.property(fc.string({ unit: 'binary' }), fc.nat(), fc.string({ maxLength: 2 }), (key, at, noise) => {
    const cursor = encodeCursor('tools', key)
    assert.equal(decodeCursor('tools', cursor), key)
    assert.throws(() => decodeCursor('prompts', cursor), { code: -32602 })
    const changed = cursor.slice(0, at % cursor.length) + noise + cursor.slice(at % cursor.length + 1)
    try {
      assert.equal(encodeCursor('tools', decodeCursor('tools', changed)), changed)
    } catch (error) {
      assert.equal(error.code, -32602)
    }
  }), seeded)
  t.pass()
})
