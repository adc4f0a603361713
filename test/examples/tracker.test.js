import t from 'tap'
import { accept, connectAnswering } from '../support/asking.js'
import { callText, CLIENTS } from '../support/clients.js'
import { serve } from '../support/process.js'

const SAMPLED = { role: 'assistant', model: 'm', content: { type: 'text', text: 'Better' } }

for (const setup of CLIENTS) {
  t.test(`${setup.name} works with the tracker in both roles`, async (t) => {
    const { url } = await serve(t, 'examples/tracker.js')
    const answer = (_params, method) => method === 'elicitation/create' ? accept({ reason: 'fixed' }) : SAMPLED
    const as = (role) => connectAnswering(t, setup, url, answer, { requestInit: { headers: { authorization: `Bearer ${role}-key` } } })
    const [reporter, admin] = [await as('reporter'), await as('admin')]
    const read = async (client, uri) => (await client.readResource({ uri })).contents[0]

    const opened = await reporter.callTool({ name: 'open_issue', arguments: { title: 'Typo' } })
    t.strictSame(opened.structuredContent, { id: 2, title: 'Typo', priority: 'low', state: 'open' })
    t.equal(await callText(reporter, 'suggest_title', { id: 2 }), 'Better')
    t.equal(await callText(reporter, 'close_issue', { id: 2 }), 'Closed.')
    await t.rejects(callText(reporter, 'redact_issue', { id: 2 }), /Unknown tool/)
    t.equal(await callText(admin, 'redact_issue', { id: 2 }), 'Erased.')
    t.equal((await read(reporter, 'issue://2')).text, 'Redacted (low, closed: fixed)')
    t.equal(JSON.parse(atob((await read(admin, 'tracker://export')).blob)).length, 2)
    t.strictSame((await reporter.listResources()).resources.map(({ uri }) => uri), ['issue://1', 'issue://2'])
    t.strictSame((await reporter.complete({ ref: { type: 'ref/prompt', name: 'triage' }, argument: { name: 'id', value: '2' } })).completion.values, ['2'])
    t.match((await reporter.getPrompt({ name: 'triage', arguments: { id: '2' } })).messages[0].content.text, 'issue://2')
  })
}
