import t from 'tap'
import { accept, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { LATEST_HANDSHAKE, MODERN } from '../support/messages.js'
import { serve } from '../support/process.js'

t.test('each official client calls a server of SDK 1.x in its era, and answers its question', async (t) => {
  const { url, stop } = await serve(t, 'examples/existing-server.js')
  for (const setup of CLIENTS) {
    const client = await connectAnswering(t, setup, url, () => accept({ name: 'Ada' }))
    t.equal(client.transport.protocolVersion, setup.era === 'modern' ? MODERN : LATEST_HANDSHAKE, setup.name)
    t.strictSame([await callText(client, 'add', { a: 2, b: 3 }), await callText(client, 'greet')], ['5', 'Hello, Ada.'])
  }
  t.equal(await stop('SIGTERM'), 0)
})
