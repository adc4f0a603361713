import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

for (const [kind, createServer] of Object.entries(KINDS)) {
  t.test(`${kind}: with no modern leg, every official client shakes hands`, async (t) => {
    const { url } = await serveLegs(t, createServer(newProbe()), { modern: undefined })
    for (const setup of CLIENTS) {
      const client = await connect(t, setup, url)
      t.equal(await callText(client, 'add', { a: 1, b: 2 }), '3', setup.name)
    }
  })
}
