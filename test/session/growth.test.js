// The work for one more session or subscription must not grow with the number that are there.
import fc from 'fast-check'
import t from 'tap'
import { MAX_STATE, SessionState } from '../../dist/plugin/sessions/state.js'
import { SessionTable } from '../../dist/plugin/sessions/table.js'

t.test('a new session at the cap looks at few others, however many are busy', async (t) => {
  const table = new SessionTable({ max: 1000 }, {})
  let looks = 0
  const admit = (id, isBusy) => {
    const session = { id, owner: '', isEstablished: false, get isBusy () { looks++; return isBusy || !this.isEstablished } }
    table.checkRoom(session)
    table.add(session)
    const displaced = table.displacedBy(session)
    for (const other of displaced) table.delete(other)
    session.isEstablished = true
    return displaced.map(({ id }) => id)
  }
  for (let id = 0; id < 1000; id++) admit(id, id < 900)
  for (let id = 1000; id < 2000; id++) if (admit(id, false)[0] !== id - 100) t.fail(`session ${id} displaced the wrong one`)
  t.ok(looks < 10 * 1000, `${looks} looks`)
})

t.test('whatever sessions do, the one that gives way is the first by the documented order', async () => {
  const owners = fc.constantFrom('a', 'b', 'c')
  const step = fc.record({ owner: owners, which: fc.option(fc.nat(5), { freq: 2 }), isBusy: fc.boolean(), isCalling: fc.boolean() })
  fc.assert(fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    const table = new SessionTable({ max: 6, maxPerOwner: 3 }, {})
    return steps.every(({ owner, which, isBusy, isCalling }, now) => {
      const all = table.all()
      if (all[which] !== undefined) {
        Object.assign(all[which], { isBusy, isCalling }, !isBusy && { usedAt: now })
        if (!isBusy) table.touch(all[which])
        return true
      }
      const own = all.filter((session) => session.owner === owner)
      const rank = (session) => 2 * session.isCalling + (session.owner !== owner)
      const idle = (own.length === 3 ? own : all).filter(({ isBusy }) => !isBusy).sort((a, b) => rank(a) - rank(b) || a.usedAt - b.usedAt)
      const isFull = own.length === 3 || all.length === 6
      if (isFull && idle.length === 0) return !table.hasRoom({ owner })
      const session = { id: now, owner, usedAt: now, isBusy: true, isCalling: false, isEstablished: false }
      table.checkRoom(session)
      table.add(session)
      const [displaced] = table.displacedBy(session)
      Object.assign(session, { isBusy: false, isEstablished: true })
      if (displaced) table.delete(displaced)
      // A request that ends after its session must not bring that back.
      if (displaced) table.touch(displaced)
      return displaced === (isFull ? idle[0] : undefined)
    })
  }), { seed: 16, numRuns: 300 })
})

const change = (state, method, params) => state.changeBy({ method, params })()

t.test('many subscriptions serialize the state once', async (t) => {
  const state = new SessionState({})
  const calls = t.capture(state, 'toString', state.toString)
  for (let index = 0; index < 1000; index++) change(state, 'resources/subscribe', { uri: `n://${index}` })
  t.strictSame([state.subscriptions.size, calls().length], [1000, 1])
})

t.test('after any changes, the limit of the state holds to the character', async (t) => {
  const uri = fc.constantFrom('a', 'b"', '\n', 'ü', '')
  const step = fc.tuple(fc.constantFrom('resources/subscribe', 'resources/unsubscribe', 'logging/setLevel'), fc.record({ uri, level: uri }))
  fc.assert(fc.property(fc.array(step), fc.array(uri), (steps, subscriptions) => {
    const state = SessionState.parse(JSON.stringify({ initialize: {}, subscriptions }))
    for (const [method, params] of steps) change(state, method, params)
    const room = MAX_STATE - state.toString().length - (state.subscriptions.size > 0 ? ',""' : '""').length
    try {
      change(state, 'resources/subscribe', { uri: 'x'.repeat(room + 1) })
      return false
    } catch ({ code }) {
      change(state, 'resources/subscribe', { uri: 'x'.repeat(room) })
      return code === -32602 && state.toString().length === MAX_STATE
    }
  }), { seed: 16, numRuns: 200 })
})
