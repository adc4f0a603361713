import t from 'tap'
import { accept, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { serve } from '../support/process.js'

const namesOf = async (client) => (await client.listTools()).tools.map(({ name }) => name)

t.test('the example offers each role its tools, and asks before a restart', async (t) => {
  const { url } = await serve(t, 'examples/mounting.js')
  for (const setup of CLIENTS) {
    const guest = await connect(t, setup, url)
    t.strictSame(await namesOf(guest), ['status', 'handbook_search'])
    t.equal((await guest.readResource({ uri: 'handbook://holidays' })).contents[0].text, 'Everyone has 30 days.')

    const operator = await connectAnswering(t, setup, url, () => accept({}), { requestInit: { headers: { 'x-role': 'operator' } } })
    t.equal(await callText(operator, 'deploys_restart'), 'Restarted.')
    t.strictSame(operator.asked.map(({ message }) => message), ['Run deploys_restart?'])
  }
})
