import t from 'tap'
import { z } from 'zod'
import { findLargeArgumentProblem } from '../../dist/plugin/backends/sdk/v2/large-arguments.js'
import { send } from '../support/http.js'
import { modern } from '../support/messages.js'
import { startCapped, times } from './capped.js'
import { SCHEMAS } from './schemas.js'

const PERSON = { name: 'Ada', age: 36, email: 'ada@example.com' }
const empty = (length) => times(length, () => ({}))
const ids = (length) => times(length, (id) => ({ id }))

t.test('in a heap of 300 MiB', async (t) => {
  const server = await startCapped(t, { schemas: true, exposeErrors: true })
  const call = async (name, args) =>
    (await send(server.url, modern('tools/call', { name, arguments: args }))).last.result

  const wrong = {
    people: { rows: [...times(20_000, () => PERSON), ...empty(900_000)] },
    emails: { rows: times(1_300_000, () => '') },
    tuple: { rows: [empty(1_300_000), 'last'] },
    graph: { rows: ids(3000), links: times(1_300_000, () => -1) }
  }
  for (const [name, args] of Object.entries(wrong)) {
    const { isError, content: [{ text }] } = await call(name, args)
    t.strictSame([isError, text.length < 1200], [true, true], `wrong ${name} get a short error`)
  }

  const converted = await call('converted', { rows: times(30_000, () => ({ n: '1', tag: 'a' })) })
  t.strictSame(JSON.parse(converted.content[0].text), { n: 1, unit: 'm', tag: 'A' })
  const rows = times(50_000, (id) => ({ id, next: 49_999 - id }))
  const linked = await call('linked', { rows })
  t.strictSame(linked.content[0].text, '{"id":49999,"next":0}', 'rows may refer to distant rows')
})

function check (inputSchema, args, enabled = true) {
  const product = { _registeredTools: { tool: { enabled, inputSchema } } }
  const params = { name: 'tool', arguments: args }
  return findLargeArgumentProblem(product, { method: 'tools/call', params })
}

t.test('what is left to the SDK', async (t) => {
  const rows = empty(3000)
  t.strictSame(check(SCHEMAS.people, { rows: [{}] }), undefined, 'small arguments')
  t.strictSame(check(SCHEMAS.people, { rows }, false), undefined, 'a disabled tool')
  t.strictSame(check(undefined, { rows }), undefined, 'a tool with no schema')
  const request = { method: 'tools/call', params: { name: 'tool', arguments: { rows } } }
  t.strictSame(findLargeArgumentProblem({}, request), undefined, 'a low-level server')
})

t.test('valid arguments pass, though their pieces do not', async (t) => {
  const graph = { rows: ids(30_000), links: times(30_000, (id) => id) }
  t.strictSame(await check(SCHEMAS.graph, graph), undefined, 'links to another field')
  t.strictSame(await check(SCHEMAS.defaulted, graph), undefined, 'links to a field with a default')
  const throwing = z.object({ rows: z.array(z.any()) }).refine(({ rows }) => rows[2999].id > 0)
  t.strictSame(await check(throwing, { rows: ids(3000) }), undefined, 'a refinement that throws')
  const tuple = z.tuple([z.array(z.any()), z.string(), z.array(z.any()), z.null()])
  const rows = [empty(3000), 'between', empty(3000), null]
  t.strictSame(await check(z.object({ rows: tuple }), { rows }), undefined, 'a tuple')
})

t.test('few problems are named with their place', async (t) => {
  const rows = times(3000, () => 1).with(2500, 0)
  const start = 'Invalid arguments for tool tool: '
  t.strictSame(await check(SCHEMAS.refined, { rows }), `${start}rows.2500: Not positive`)
  t.match(await check(SCHEMAS.refined, { rows: rows.fill(0) }), /rows\.4: Not positive, and more$/)

  const issues = [{ message: 'Wrong', path: [{ key: 'rows' }] }, { message: 'Also wrong' }]
  const standard = { '~standard': { validate: () => ({ issues }) } }
  t.match(await check(standard, { rows }), /: rows: Wrong, .*Also wrong$/, 'in any library')
})

t.test('many problems are refused from a piece', async (t) => {
  const record = Object.fromEntries(times(10_000, (index) => [`k${index}`, {}]))
  t.match(await check(SCHEMAS.record, { rows: record }), /rows\.k\d+\.name: .*, and more$/)
  t.match(await check(SCHEMAS.union, { rows: empty(10_000) }), /rows\.\*: Invalid input, and more$/)
  const tagged = z.discriminatedUnion('type', [z.object({ type: z.literal('a'), tags: z.array(z.number()), rows: z.array(z.object({ name: z.string() })) })])
  t.match(await check(tagged, { type: 'a', tags: times(1999, () => 1), rows: empty(30_000) }), /rows\.\*\.name/)
  t.match(await check(SCHEMAS.nested, { rows: times(20, () => empty(2500)) }), /rows\.\*\.\*\.name/)
})
