// A caller hears only of what it may read, in its own tenant.
import t from 'tap'
import { until } from '../support/http.js'
import { eventIds } from '../support/redis.js'
import { Clients, ERAS, subscribe, updatesOn } from './client.js'
import { CALLERS, EVERYONE } from './model.js'
import { documentOf, serve, SERVERS } from './servers.js'

const [ANN, NARROW_ANN, BOB, ANN_AT_GLOBEX] = CALLERS
const [NEWS, LAST] = ['news', 'last'].map((id) => documentOf(EVERYONE, id))
const TO_ALL = { allTenants: true }

for (const kind of Object.keys(SERVERS)) {
  t.test(kind, async (t) => {
    const { server, urls } = await serve(t, kind)
    const clients = new Clients(urls)
    const listen = async (caller, era, uris) => subscribe(await clients.connect(caller, era), [...uris, LAST])

    /** Updates keep their order, so one that has not come before the last never will. */
    async function heardOn (...streams) {
      server.notify.resourceUpdated(LAST, TO_ALL)
      await until(() => streams.every((stream) => updatesOn(stream).includes(LAST)))
      for (const stream of streams) stream.drop()
      return streams.map((stream) => updatesOn(stream).slice(0, -1))
    }

    for (const era of ERAS) {
      await t.test(`${era}: a resource that is hidden, needs a scope or is refused by its handler is not heard of`, async (t) => {
        const uris = ['vault://hidden', 'vault://scoped', documentOf(ANN)]
        const streams = await Promise.all([ANN, NARROW_ANN, BOB].map((caller) => listen(caller, era, uris)))
        for (const uri of uris) server.notify.resourceUpdated(uri, { tenant: 'acme' })
        t.strictSame(await heardOn(...streams), [uris, [], ['vault://hidden', 'vault://scoped']])
      })

      await t.test(`${era}: an update reaches the tenant that it names, and must name one`, async (t) => {
        const streams = await Promise.all([ANN, ANN_AT_GLOBEX].map((caller) => listen(caller, era, [NEWS])))
        t.throws(() => server.notify.resourceUpdated(NEWS), { name: 'TypeError', message: /takes \{ tenant \}/ })
        server.notify.resourceUpdated(NEWS, { tenant: 'globex' })
        t.strictSame(await heardOn(...streams), [[], [NEWS]])
      })
    }

    await t.test('a narrower token hears nothing of a session\'s subscriptions, not even by resuming', async (t) => {
      const ann = await clients.connect(ANN, 'handshake')
      const wide = await subscribe(ann, ['vault://scoped'])
      server.notify.resourceUpdated('vault://scoped', TO_ALL)
      await until(() => updatesOn(wide).length > 0)
      const narrow = await clients.as(NARROW_ANN, ann).get(eventIds(wide)[0])
      const other = await listen(ANN, 'handshake', ['vault://scoped'])
      server.notify.resourceUpdated('vault://scoped', TO_ALL)
      t.strictSame(await heardOn(other), [['vault://scoped']])
      await ann.delete()
      await narrow.ended
      t.strictSame(updatesOn(narrow), [])
    })

    if (!kind.includes('shared by')) return
    await t.test('what a shared server announces by itself stays in its tenant', async (t) => {
      const streams = await Promise.all([ANN, ANN_AT_GLOBEX].map((caller) => listen(caller, 'modern', [NEWS])))
      const ann = await clients.connect(ANN, 'modern')
      await ann.request('tools/call', { name: 'announce', arguments: { uris: [NEWS] } })
      t.strictSame(await heardOn(...streams), [[NEWS], []])
    })
  })
}
