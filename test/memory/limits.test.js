// The rules behind the tests of a capped heap, each on its own and in this process.
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { Notification, Notifier } from '../../dist/plugin/sessions/notifier.js'
import { SessionTable } from '../../dist/plugin/sessions/table.js'
import { times } from './capped.js'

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
