// One instance of an app that uses every part at once. Each tool notes its run in a file, and signs all that it sends
// with the caller that the server has told it of, and the call's own mark.
import { appendFileSync } from 'node:fs'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { McpServer as OldServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { McpServer } from '@modelcontextprotocol/server'
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { oauth } from 'fastify-mcp-era/oauth'
import { routeTools } from 'fastify-mcp-era/routes'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { typedServer } from 'fastify-mcp-era/typed'
import { z } from 'zod'
import { text } from '../../test/support/messages.js'
import { clusterAt, NAME } from '../../test/support/tasks.js'

const { issuer, redisPort, runsFile, errorsFile, ttl } = JSON.parse(process.argv[2])
const info = { name: 'whole', version: '1' }
const input = { type: 'object', properties: { mark: { type: 'string' }, ms: { type: 'number' } }, required: ['mark'] }
const inputSchema = z.object({ mark: z.string(), ms: z.number().optional() })
const options = () => ({
  sessions: {},
  tenant: ({ mcpAuth }) => mcpAuth.claims.tenant,
  cluster: redisPort && clusterAt({ port: redisPort }, 1000),
  tasks: { ttl },
  shutdownGrace: 500
})

/** The write is synchronous, so that it survives a SIGKILL. */
function begin ({ tenant, sub }, mark) {
  appendFileSync(runsFile, `${mark}\n`)
  return `<${tenant}/${sub} ${mark}>`
}

async function work (claims, { mark, ms }, progress) {
  const signature = begin(claims, mark)
  for (const step of ms === undefined ? [] : [1, 2, 3]) {
    await progress(step, 3, signature)
    await sleep(ms / 3, undefined, { ref: false })
  }
  return text(signature)
}

const progressBy = (notify, { progressToken } = {}) => (progress, total, message) =>
  progressToken && notify({ method: 'notifications/progress', params: { progressToken, progress, total, message } })

const typedWork = (args, { request, progress }) => work(request.mcpAuth.claims, args, progress)
const typed = typedServer(info, options())
  .resource('news://{tenant}', {}, ({ tenant }) => tenant)
  .tool('work', { input }, typedWork)
  .tool('task', { input, task: 'required' }, typedWork)
  .tool('announce', { input }, (args, context) => {
    typed.notify.resourceUpdated(`news://${context.request.mcpAuth.claims.tenant}`, { tenant: context.request.mcpAuth.claims.tenant })
    return typedWork(args, context)
  })

const sdk = sdkServer(() => {
  const tasks = new TasksExtension(sdk.tasks)
  const mcp = new McpServer(info, { extensions: [tasks] })
  mcp.registerTool('work', { inputSchema }, (args, { http, mcpReq }) => work(http.authInfo.extra.claims, args, progressBy(mcpReq.notify, mcpReq._meta)))
  mcp.registerTool('task', { inputSchema }, async (args, context) => {
    const task = await tasks.create(context)
    const { status, complete, fail } = sdk.tasks.handle(task.taskId)
    work(context.http.authInfo.extra.claims, args, (_step, _total, message) => status(message)).then(complete, fail)
    return task
  })
  return mcp
}, options())

function createOldServer () {
  const mcp = new OldServer(info)
  mcp.registerTool('work', { inputSchema }, (args, { authInfo, sendNotification, _meta }) => work(authInfo.extra.claims, args, progressBy(sendNotification, _meta)))
  mcp.registerTool('ask', { inputSchema }, async ({ mark }, { authInfo, requestId }) => {
    const signature = begin(authInfo.extra.claims, mark)
    const { content } = await mcp.server.elicitInput({ message: signature, requestedSchema: NAME }, { relatedRequestId: requestId })
    return text(signature + content.name)
  })
  return mcp
}

const SERVERS = { typed, sdk, old: sdkServer(createOldServer, options()), shared: sdkServer(createOldServer, { ...options(), shared: true }) }
const app = Fastify({ logger: { level: 'error', stream: { write: (line) => appendFileSync(errorsFile, line) } } })
await app.register(routeTools, { server: typed })
app.post('/notes', { schema: { body: input }, config: { mcp: { name: 'route' } } }, async ({ mcpAuth, body }) =>
  begin(mcpAuth.claims, body.mark))

const hooks = { begun: 0, ended: 0 }
for (const [name, server] of Object.entries(SERVERS)) {
  server.addHook('preCall', async ({ params }) => {
    hooks.begun++
    if (params?.arguments?.isBarred) throw Object.assign(new Error('Barred by a hook.'), { statusCode: 403 })
  })
  server.use(async (call, next) => ({ ...await next({ ...call.params }) }))
  server.addHook('onCallEnd', () => { hooks.ended++ })
  await app.register(mcpEra, { ...server.legs, path: `/${name}`, auth: oauth({ resource: `https://api.example/${name}`, issuer, scopes: ['mcp'] }) })
}

const onOrphaned = () => process.exit(1)
// There is no process.exit() here, so whatever the app leaves running keeps the instance from ending.
process.once('SIGTERM', async () => {
  await app.close()
  process.off('disconnect', onOrphaned).disconnect()
})
process.on('disconnect', onOrphaned).on('message', async () => {
  for (let pass = 0; pass < 3; pass++) await nextTurn(globalThis.gc())
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  const open = Object.values(SERVERS).map((server) => server.stats()).reduce((sum, { calls, streams }) => sum + calls + streams, 0)
  process.send({ heap: (heapUsed + arrayBuffers) / 2 ** 20, open, ...hooks })
})
process.send(await app.listen({ host: '127.0.0.1', port: 0 }))
