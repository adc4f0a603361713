// An issue tracker with two roles. Send `Authorization: Bearer reporter-key` or `Bearer admin-key`.
import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { typedServer } from 'fastify-mcp-era/typed'
import { listen } from './listen.js'

const users = new Map([
  ['Bearer reporter-key', { name: 'reporter', role: 'reporter' }],
  ['Bearer admin-key', { name: 'admin', role: 'admin' }]
])
const issues = new Map([[1, { id: 1, title: 'The login page is slow', priority: 'high', state: 'open', email: 'one@example.com' }]])

const isAdmin = ({ request }) => request.user.role === 'admin'
const idsWith = (prefix) => [...issues.keys()].map(String).filter((id) => id.startsWith(prefix))
const failure = (text) => ({ content: [{ type: 'text', text }], isError: true })

const Priority = Type.Union([Type.Literal('low'), Type.Literal('high')], { default: 'low' })
const Issue = Type.Object({ id: Type.Integer(), title: Type.String(), priority: Priority, state: Type.String() })
const ById = Type.Object({ id: Type.Integer() })

const server = typedServer({ name: 'tracker', version: '1.0.0' }, {
  sessions: { owner: ({ user }) => user.name },
  pageSize: 50
})

server.tool('open_issue', {
  description: 'Opens an issue',
  input: Type.Object({ title: Type.String({ minLength: 1 }), priority: Type.Optional(Priority) }),
  output: Issue
}, async ({ title, priority }, { request, sendLog }) => {
  const issue = { id: issues.size + 1, title, priority, state: 'open', email: `${request.user.name}@example.com` }
  issues.set(issue.id, issue)
  server.notify.resourcesChanged()
  await sendLog('info', `Opened issue ${issue.id}`)
  // `Issue` has no `email`, so the client does not get it.
  return { structuredContent: issue }
})

server.tool('close_issue', { description: 'Closes an issue', input: ById }, async ({ id }, { elicit }) => {
  if (!issues.has(id)) return failure(`There is no issue ${id}.`)
  const answer = await elicit(`Why close issue ${id}?`, Type.Object({ reason: Type.String() }))
  if (answer.action !== 'accept') return 'Left open.'
  issues.get(id).state = `closed: ${answer.content.reason}`
  server.notify.resourceUpdated(`issue://${id}`)
  return 'Closed.'
})

server.tool('redact_issue', {
  description: 'Erases the title of an issue',
  input: ById,
  visible: isAdmin,
  confirm: ({ id }) => `Erase the title of issue ${id}?`
}, ({ id }) => {
  if (!issues.has(id)) return failure(`There is no issue ${id}.`)
  issues.get(id).title = 'Redacted'
  return 'Erased.'
})

server.tool('suggest_title', { description: 'Has your model word a title', input: ById }, ({ id }, { inputResponses }) => {
  const suggestion = inputResponses?.title?.content?.text
  if (typeof suggestion === 'string') return suggestion
  const messages = [{ role: 'user', content: { type: 'text', text: `Word this better: ${issues.get(id)?.title}` } }]
  return { resultType: 'input_required', inputRequests: { title: { method: 'sampling/createMessage', params: { messages, maxTokens: 50 } } } }
})

server.resource('issue://{id}', {
  name: 'issue',
  mimeType: 'text/plain',
  list: () => Array.from(issues.values(), ({ id, title }) => ({ uri: `issue://${id}`, name: title })),
  complete: { id: idsWith }
}, ({ id }) => {
  const issue = issues.get(Number(id))
  return issue && `${issue.title} (${issue.priority}, ${issue.state})`
})

server.resource('tracker://export', { name: 'export', mimeType: 'application/json', visible: isAdmin },
  () => Buffer.from(JSON.stringify([...issues.values()])))

server.prompt('triage', { input: Type.Object({ id: Type.String() }), complete: { id: idsWith } },
  ({ id }) => `Read issue://${id}, and say how urgent it is.`)

const app = Fastify()
app.decorateRequest('user', null)
app.addHook('onRequest', async (request, reply) => {
  request.user = users.get(request.headers.authorization)
  if (request.user === undefined) return reply.code(401).send({ message: 'Send a key.' })
})
await app.register(mcpEra, server.legs)
await listen(app)
