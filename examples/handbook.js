// A handbook with resources, a template, a prompt and paged lists. With EDITOR_KEY set, a caller who
// sends it as X-Editor-Key also sees the drafts and can publish them.
import { listen } from './listen.js'

import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'

const pages = new Map([['holidays', 'Thirty days a year.'], ['home office', 'Up to three days a week.']])
const titlesWith = (prefix) => [...pages.keys()].filter((title) => title.startsWith(prefix))

const server = typedServer({ name: 'handbook', version: '1.0.0' }, { pageSize: 2 })

server.resource('handbook://about', { name: 'about', mimeType: 'text/plain' }, () => 'How we work.')

server.resource('handbook://pages/{title}', {
  name: 'page',
  mimeType: 'text/plain',
  list: () => titlesWith('').map((title) => ({ uri: `handbook://pages/${encodeURIComponent(title)}`, name: title })),
  complete: { title: titlesWith }
}, ({ title }) => pages.get(title))

server.prompt('explain', {
  input: Type.Object({ title: Type.String({ description: 'A page of the handbook' }) }),
  complete: { title: titlesWith }
}, ({ title }) => `Explain our rules on ${title} to a new colleague.`)

const app = Fastify()
await app.register(mcpEra, server.legs)

// This stands in for the app's own authentication.
app.decorateRequest('isEditor', false).addHook('onRequest', async (request) => {
  request.isEditor = Boolean(process.env.EDITOR_KEY) && request.headers['x-editor-key'] === process.env.EDITOR_KEY
})

const isEditor = ({ request }) => request.isEditor

server.resource('handbook://draft', { visible: isEditor }, () => 'Dogs are welcome.')

server.tool('publish', { visible: isEditor, config: { audit: true } }, () => {
  pages.set('dogs', 'Dogs are welcome.')
  server.removeResource('handbook://draft')
  return 'Published.'
})

server.addHook('onCallEnd', ({ config, name, outcome }) => {
  if (config?.audit) console.log(`${name}: ${outcome}`)
})

await listen(app)
