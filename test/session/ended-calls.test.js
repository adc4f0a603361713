import t from 'tap'
import { record } from '../support/hooks.js'
import { send, until } from '../support/http.js'
import { handshake } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

for (const kind of ['sdk', 'typed, sessions']) {
  t.test(`${kind}: to hooks, a call that loses its session is cancelled, and has not failed`, async (t) => {
    const probe = newProbe()
    const server = KINDS[kind](probe)
    const { url } = await serveLegs(t, server)
    const headers = await shakeHands(url)
    const seen = record(server)
    const calling = send(url, handshake('tools/call', { name: 'wait', arguments: {} }, { headers }))
    await until(() => probe.waiting)
    await send(url, { method: 'DELETE', headers })
    t.match((await calling).last.error.message, /^The session has ended/)
    t.strictSame([await seen.ended(), seen.after[0].error], [['wait cancelled'], undefined])
  })
}
