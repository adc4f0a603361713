// The rules behind the tests of a capped heap, each on its own and in this process.
// Runs alone, because it replaces the heap's statistics.
import { syncBuiltinESMExports } from 'node:module'
import { setImmediate as nextTurn } from 'node:timers/promises'
import v8 from 'node:v8'
import t from 'tap'
import { Budget, HEAP_FULL, LASTING_LIMIT } from '../../dist/plugin/limits/memory.js'
import { Notification, Notifier } from '../../dist/plugin/sessions/notifier.js'
import { SessionTable } from '../../dist/plugin/sessions/table.js'
import { times } from './capped.js'

let heapShare = 0
v8.getHeapSpaceStatistics = () => [
  { space_name: 'old_space', space_used_size: heapShare * LASTING_LIMIT },
  { space_name: 'new_space', space_used_size: LASTING_LIMIT }
]
syncBuiltinESMExports()
t.beforeEach(() => { heapShare = 0 })

t.test('a budget releases the lowest ranks, but never its last holder', async (t) => {
  const released = []
  const [a, b, c] = times(3, (rank) => ({ rank, release: () => released.push(rank) }))
  const budget = new Budget(100)
  budget.set(a, 90)
  budget.set(a, 0)
  for (const holder of [c, b]) budget.set(holder, 40)
  t.strictSame(released, [])
  budget.set(a, 40)
  t.strictSame(released, [0])
  budget.set(c, 500)
  t.strictSame(released, [0, 1])
})

t.test('a budget stays exact when holders report their own release, and gives active ones twice the room', async (t) => {
  const budget = new Budget(100)
  const held = new Set()
  const hold = (rank, size, isActive) => {
    const holder = { rank, isActive, release: () => held.delete(rank) && budget.set(holder, 0) }
    held.add(rank)
    budget.set(holder, size)
  }
  for (let rank = 0; rank < 100; rank++) hold(rank, 1)
  hold(100, 80)
  t.equal(held.size, 11)
  hold(101, 90, true)
  hold(102, 90, true)
  t.strictSame([...held], [101, 102])
  hold(103, 90, true)
  t.strictSame([...held], [102, 103])
})

t.test('the young generation, which depends on the version of Node, is left out', async (t) => {
  const limitOn = async (node) => {
    const restore = t.intercept(process, 'versions', { value: { ...process.versions, node } })
    const memory = await t.mockImport('../../dist/plugin/limits/memory.js')
    restore.restore()
    return memory.LASTING_LIMIT
  }
  t.strictSame(await limitOn('20.19.0') - await limitOn('24.0.0'), 144 * 2 ** 20)
})

function tableWith (options) {
  const warnings = []
  const table = new SessionTable(options, { warn: (line) => warnings.push(line) })
  let count = 0
  const add = (fields) => {
    const id = count++
    const session = { id, owner: '', lastUsed: id, isEstablished: true, ...fields }
    table.add(session)
    return session
  }
  const displacedByNew = (owner = '') => {
    const session = add({ owner, isBusy: true, isEstablished: false })
    try {
      return table.displacedBy(session).map(({ id }) => id)
    } finally {
      table.delete(session)
    }
  }
  return { table, warnings, add, displacedByNew }
}

t.test('at a cap, idle sessions give way: not calling, own, longest idle', async (t) => {
  const { table, add, displacedByNew } = tableWith({ owner: () => '', max: 4, maxPerOwner: 2 })
  const sessions = [
    add({ owner: 'a', isCalling: true }), add({ owner: 'b' }), add({ owner: 'c' })
  ]
  t.strictSame(displacedByNew('d'), [])
  sessions.push(add({ owner: 'a', isCalling: true }))
  t.strictSame(['a', 'c', 'd'].map(displacedByNew), [[0], [2], [1]])

  for (const session of sessions) session.isBusy = true
  t.throws(() => table.checkRoom({ owner: 'a' }), /sessions\.maxPerOwner/)
  t.throws(() => table.checkRoom({ owner: 'd' }), /sessions\.max option/)
  t.throws(() => displacedByNew('d'), /no room/)
  table.delete({ ...sessions[0] })
  t.strictSame(table.get(0), sessions[0], 'a stale copy does not remove its successor')
})

t.test('a filling heap counts as the cap', async (t) => {
  const { table, warnings, add, displacedByNew } = tableWith({})
  heapShare = 0.9
  times(15, () => add())
  table.checkRoom({ owner: '' })
  t.strictSame([displacedByNew(), warnings], [[], []], 'a few sessions are always let in')

  times(5, () => add())
  t.throws(() => table.checkRoom({ owner: '' }), /no room/, 'those of the same turn do not give way')
  t.strictSame(displacedByNew(), [])
  await nextTurn()
  table.checkRoom({ owner: '' })
  t.strictSame(displacedByNew(), [0, 1, 2, 3])
  heapShare = HEAP_FULL * 0.9
  t.strictSame(displacedByNew(), [0])
  heapShare = HEAP_FULL * 0.7
  t.strictSame([displacedByNew(), warnings.length], [[], 1])
})

const TOOLS = { kind: 'tools_list_changed' }
const updated = (uri) => ({ kind: 'resource_updated', uri })

function subscribe (notifier, wants = () => true) {
  const events = []
  const subscriber = { events, wants, deliver: ({ event }) => events.push(event) }
  notifier.subscribe(subscriber)
  return subscriber
}

t.test('repeats are merged, and only local events are forwarded', async (t) => {
  const notifier = new Notifier()
  const forwarded = []
  notifier.forward = (event) => forwarded.push(event)
  const all = subscribe(notifier)
  const none = subscribe(notifier, () => false)
  const gone = subscribe(notifier)
  notifier.unsubscribe(gone)
  times(100, () => notifier.publish(TOOLS))
  notifier.receive(updated('a'))
  await nextTurn()
  t.strictSame([all.events, none.events, gone.events], [[TOOLS, updated('a')], [], []])
  t.strictSame(forwarded, [TOOLS])
})

t.test('events go out a mebibyte a turn, unless too many wait', async (t) => {
  const notifier = new Notifier()
  const { events } = subscribe(notifier)
  const publish = (index) => notifier.publish(updated(String(index).padEnd(2 ** 20)))
  times(2, publish)
  await nextTurn()
  t.strictSame(events.length, 1)
  await nextTurn()
  t.strictSame(events.length, 2)
  times(17, publish)
  t.strictSame(events.length, 18)
})

t.test('a notification takes the _meta of each stream', async (t) => {
  const paramsOf = (event) => JSON.parse(new Notification(event).withMeta('{"a":1}')).params
  t.strictSame(paramsOf(TOOLS), { _meta: { a: 1 } })
  t.strictSame(paramsOf(updated('x')), { uri: 'x', _meta: { a: 1 } })
})
