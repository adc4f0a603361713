// One app, on each kind of server. It trusts what the plugin tells it of a caller, and marks all that it gives out.
import { McpServer as OldServer, ResourceTemplate as OldTemplate } from '@modelcontextprotocol/sdk/server/mcp.js'
import * as old from '@modelcontextprotocol/sdk/types.js'
import { inputRequired, McpServer, ProtocolError, ResourceTemplate } from '@modelcontextprotocol/server'
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import Fastify from 'fastify'
import { z } from 'zod'
import { oauth } from 'fastify-mcp-era/oauth'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { now, RESOURCE } from '../support/issuer.js'
import { text } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'
import { NAME } from '../support/tasks.js'
import { ADMINS, callerWith, mark, mayKnow } from './model.js'

const INFO = { name: 'isolation', version: '1' }
const DOCUMENTS = 'doc://{tenant}/{owner}/{level}/{id}'
const KEY = z.object({ key: z.string() })

export const documentOf = ({ tenant, owner, level }, id = 'any') => `doc://${tenant}/${owner}/${level}/${id}`.replaceAll('*', 'all')

/** Only the handler knows who may read a document. */
function readDocument (me, variables) {
  const [tenant, owner, level] = [variables.tenant, variables.owner, variables.level].map((name) => name.replace('all', '*'))
  return mayKnow(me, { tenant, owner, level }) ? mark({ tenant, owner, level }) : undefined
}
const listDocuments = (me) => [{ uri: documentOf(me), name: mark(me) }]
const questionFor = (me) => ({ method: 'elicitation/create', params: { message: mark(me), requestedSchema: NAME } })
const heard = (me, answer) => text(`${mark(me)} heard ${answer.content?.name}`)

/** The calls of the tool `wait` that are running, by their keys. */
export const waiting = new Map()
const wait = (key, signal) => new Promise((resolve) => waiting.set(key, { signal, release: resolve }))

/** Like many a pool, it runs each job in the async context of whoever came first. */
const jobs = []
const inPool = (job) => new Promise((resolve) => {
  if (jobs.push(() => resolve(job())) === 1) setTimeout(() => jobs.splice(0).forEach((run) => run()), 10)
})

function typed (options) {
  const me = ({ request }) => callerWith(request.mcpAuth.token)
  const visible = (viewer) => mayKnow(me(viewer), ADMINS)
  const secret = () => mark(ADMINS)
  const ask = async (_args, context) => heard(me(context), await context.elicit(mark(me(context)), NAME))
  const complete = (_typed, context) => [mark(me(context))]
  return typedServer(INFO, { sessions: {}, ...options })
    .tool('whoami', {}, async (_args, context) => {
      await inPool(() => context.sendLog('info', mark(me(context))))
      await context.progress(1, 1, `working for ${mark(me(context))}`)
      return `done for ${mark(me(context))}`
    })
    .tool('wait', { input: KEY }, ({ key }, context) => wait(key, context.signal).then(() => mark(me(context))))
    .tool('ask', {}, ask)
    .tool('task', { task: 'required' }, ask)
    .resource(DOCUMENTS, { list: (context) => listDocuments(me(context)), complete: { id: complete } }, (variables, context) => readDocument(me(context), variables))
    .tool('hidden', { visible, description: secret() }, secret)
    .prompt('hidden', { visible, description: secret() }, secret)
    .resource('vault://hidden', { visible, description: secret() }, secret)
    .tool('scoped', { scopes: ['admin'] }, secret)
    .prompt('scoped', { scopes: ['admin'] }, secret)
    .resource('vault://scoped', { scopes: ['admin'] }, secret)
}

/** What differs between the two SDKs. */
const V1 = {
  Template: OldTemplate,
  Error: old.McpError,
  read: (extra) => ({ ...extra, notify: extra.sendNotification }),
  create () {
    const mcp = new OldServer(INFO, { capabilities: { logging: {}, completions: {}, resources: { subscribe: true } } })
    for (const schema of [old.SubscribeRequestSchema, old.UnsubscribeRequestSchema]) mcp.server.setRequestHandler(schema, () => ({}))
    mcp.registerTool('ask', {}, async (extra) => {
      const me = callerWith(extra.authInfo.token)
      return heard(me, await extra.sendRequest(questionFor(me), old.ElicitResultSchema))
    })
    return mcp
  },
  completion: old.CompleteRequestSchema
}

const V2 = {
  Template: ResourceTemplate,
  Error: ProtocolError,
  read: ({ http, mcpReq }) => ({ ...mcpReq, authInfo: http.authInfo }),
  create (store) {
    const tasks = new TasksExtension(store)
    const mcp = new McpServer(INFO, { capabilities: { logging: {}, completions: {} }, extensions: [tasks] })
    mcp.registerTool('ask', {}, ({ http, mcpReq: { inputResponses } }) => {
      const me = callerWith(http.authInfo.token)
      return inputResponses?.name ? heard(me, inputResponses.name) : inputRequired({ inputRequests: { name: questionFor(me) } })
    })
    mcp.registerTool('task', {}, async (context) => {
      const me = callerWith(context.http.authInfo.token)
      const task = await tasks.create(context)
      const handle = store.handle(task.taskId)
      handle.requireInput({ name: questionFor(me) }).then(({ name }) => handle.complete(heard(me, name)), () => {})
      return task
    })
    return mcp
  },
  completion: 'completion/complete'
}

/** `madeFor` is the caller that the factory looked at. It builds that caller's rights into the server, which then checks none. */
function build (sdk, store, madeFor) {
  const mcp = sdk.create(store)
  const me = (context) => callerWith(sdk.read(context).authInfo.token)
  const found = (value) => {
    if (value === undefined) throw new sdk.Error(-32602, 'Not found')
    return value
  }
  const contents = (uri, text) => ({ contents: [{ uri: uri.href, text }] })

  mcp.registerTool('whoami', { description: madeFor && mark(madeFor) }, async (context) => {
    const { notify, _meta: { progressToken } } = sdk.read(context)
    // This message names no call, and its async context may be another caller's.
    await inPool(() => mcp.server.sendLoggingMessage({ level: 'info', data: mark(me(context)) }))
    await notify({ method: 'notifications/progress', params: { progressToken, progress: 1, message: `working for ${mark(me(context))}` } })
    return text(`done for ${mark(me(context))}`)
  })
  mcp.registerTool('wait', { inputSchema: KEY }, ({ key }, context) => wait(key, sdk.read(context).signal).then(() => text(mark(me(context)))))
  mcp.registerTool('announce', { inputSchema: z.object({ uris: z.array(z.string()) }) }, async ({ uris }) => {
    for (const uri of uris) await mcp.server.sendResourceUpdated({ uri })
    return text('announced')
  })
  const documents = new sdk.Template(DOCUMENTS, { list: (context) => ({ resources: listDocuments(me(context)) }) })
  mcp.registerResource('documents', documents, {}, (uri, variables, context) => contents(uri, found(readDocument(me(context), variables))))
  mcp.server.setRequestHandler(sdk.completion, (_request, context) => ({ completion: { values: [mark(me(context))] } }))

  const secret = (context) => found(madeFor || mayKnow(me(context), ADMINS) ? mark(ADMINS) : undefined)
  for (const name of madeFor?.level === 'user' ? [] : ['hidden', 'scoped']) {
    const description = madeFor && mark(ADMINS)
    mcp.registerTool(name, { description }, (context) => text(secret(context)))
    mcp.registerPrompt(name, { description }, (context) => ({ messages: [{ role: 'user', content: text(secret(context)).content[0] }] }))
    mcp.registerResource(name, `vault://${name}`, { description }, (uri, context) => contents(uri, secret(context)))
  }
  return mcp
}

const onSdk = (sdk, shared, looksAtCaller) => (options) => {
  const server = sdkServer((context) => build(sdk, server.tasks, looksAtCaller ? callerWith(context.authInfo.token) : undefined), { ...options, shared })
  return server
}

export const SERVERS = {
  typed: { create: typed, hasTasks: true },
  'SDK 2.x': { create: onSdk(V2, undefined, true), hasTasks: true },
  'SDK 2.x, shared by owner': { create: onSdk(V2, 'owner', true), hasTasks: true },
  'SDK 2.x, shared by all': { create: onSdk(V2, true, false), hasTasks: true },
  'SDK 1.x': { create: onSdk(V1, undefined, true) },
  'SDK 1.x, shared by owner, made for nobody': { create: onSdk(V1, 'owner', false) },
  'SDK 1.x, shared by all': { create: onSdk(V1, true, false) },
  'SDK 1.x, not shared': { create: onSdk(V1, false, true) }
}

/** All tokens are of one OAuth client, so that the SDK's own check of a task's principal keeps nobody out. */
function verify (token) {
  const { tenant, owner, level } = callerWith(token)
  return { aud: RESOURCE, exp: now() + 3600, client_id: 'app', sub: owner, tenant, scope: level === 'admin' ? 'mcp admin' : 'mcp' }
}

export async function serve (t, kind, options) {
  const server = SERVERS[kind].create({ tenant: ({ mcpAuth }) => mcpAuth.claims.tenant, shutdownGrace: 20, ...options })
  const auth = oauth({ resource: RESOURCE, issuer: 'https://issuer.example', verify })
  const { url } = await serveLegs(t, server, { app: Fastify({ forceCloseConnections: true }), auth })
  return { ...SERVERS[kind], server, urls: [url] }
}
