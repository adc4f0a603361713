import t from 'tap'
import { callText, CLIENTS, connect } from '../support/clients.js'
import { until } from '../support/http.js'
import { serve } from '../support/process.js'

async function names (client, cursor) {
  const { resources, nextCursor } = await client.listResources(cursor && { cursor })
  return [...resources.map(({ name }) => name), ...nextCursor ? await names(client, nextCursor) : []]
}

for (const setup of CLIENTS) {
  t.test(`${setup.name}: a reader uses the handbook, and only an editor sees its draft`, async (t) => {
    const example = await serve(t, 'examples/handbook.js', { EDITOR_KEY: 'key' })
    const reader = await connect(t, setup, example.url)
    const editor = await connect(t, setup, example.url, { requestInit: { headers: { 'x-editor-key': 'key' } } })
    t.strictSame(await names(reader), ['about', 'holidays', 'home office'])
    t.strictSame(await names(editor), ['about', 'handbook://draft', 'holidays', 'home office'])
    const uri = 'handbook://pages/home%20office'
    t.strictSame((await reader.readResource({ uri })).contents, [{ uri, mimeType: 'text/plain', text: 'Up to three days a week.' }])
    t.match((await reader.getPrompt({ name: 'explain', arguments: { title: 'dogs' } })).messages, [{ content: { text: /rules on dogs/ } }])
    const ref = { type: 'ref/resource', uri: (await reader.listResourceTemplates()).resourceTemplates[0].uriTemplate }
    t.strictSame((await reader.complete({ ref, argument: { name: 'title', value: 'hom' } })).completion.values, ['home office'])
    await t.rejects(callText(reader, 'publish'), /Unknown tool/)
    t.strictSame(await callText(editor, 'publish'), 'Published.')
    t.strictSame(await names(editor), ['about', 'dogs', 'holidays', 'home office'])
    await until(() => example.output.includes('publish: ok'))
  })
}
