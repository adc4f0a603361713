import t from 'tap'
import { Activity } from '../../dist/plugin/sessions/activity.js'
import { Residents } from '../../dist/plugin/sessions/residents.js'

const access = { owner: 'ann', tenant: undefined, pathParams: '' }

// With a real Redis, a race decides whether a look-up outlasts the shutdown or fails with it.
t.test('an instance that closes while it finds an owner\'s server builds none, and leaves no record', async (t) => {
  const records = new Set()
  const nothing = async () => {}
  const cluster = {
    host: nothing,
    start: nothing,
    leave: nothing,
    locate: async () => ({ at: 'nowhere' }),
    create: async ({ id }) => Boolean(records.add(id)),
    removeSoon: (id) => t.ok(records.delete(id))
  }
  for (const member of [undefined, cluster]) {
    const residents = new Residents({ leg: {}, options: {}, activity: new Activity(), join: () => member })
    const serving = residents.serveOwner(access, {}, () => t.fail('a server was built'))
    await Promise.all([t.rejects(serving, { statusCode: 503, message: /has shut down/ }), residents.close()])
    t.strictSame(residents.list(), [])
  }
  t.equal(records.size, 0)
})
