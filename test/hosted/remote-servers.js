// Remotes to put behind `remoteServer`: real ones, and one that a test scripts.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import { json } from 'node:stream/consumers'
import { toNodeHandler } from '@modelcontextprotocol/node'
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { createMcpHandler } from '@modelcontextprotocol/server'
import { remoteServer } from 'fastify-mcp-era/remote'
import { z } from 'zod'
import { send } from '../support/http.js'
import { handshake, LATEST_HANDSHAKE, MODERN, modern, text } from '../support/messages.js'
import { QUESTION, sdkFactory, serveLegs, shakeHands } from '../support/servers.js'

/** `seen` has each request with its `body`. `stop` and `start` take it down and bring it back. */
export async function serveHttp (t, handle) {
  const seen = []
  const server = http.createServer(async (request, response) => {
    request.body = request.method === 'POST' ? await json(request) : undefined
    request.rpc = request.body?.method
    response.on('close', () => { request.isOver = true })
    seen.push(request)
    handle(request, response, request.body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections())
  t.teardown(stop)
  return {
    url: `http://127.0.0.1:${port}/mcp`,
    seen,
    handle,
    all: (what) => seen.filter(({ rpc, method }) => (rpc ?? method) === what),
    stop,
    start: () => once(server.listen(port, '127.0.0.1'), 'listening')
  }
}

function sdk1Server (probe) {
  const server = new McpServer({ name: 'old', version: '1' })
  server.registerTool('add', { inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) => text(a + b))
  server.registerTool('ask', {}, async (extra) => text((await extra.sendRequest(QUESTION, z.any())).content.name))
  server.registerTool('wait', {}, async ({ signal, sendNotification, _meta: { progressToken } }) => {
    await sendNotification({ method: 'notifications/progress', params: { progressToken, progress: 1 } })
    await once(signal, 'abort')
    probe.aborted++
    return text('stopped')
  })
  server.registerTool('poll', {}, async ({ closeSSEStream }) => {
    closeSSEStream()
    await new Promise((resolve) => { probe.release = resolve })
    return text('resumed')
  })
  probe.toolsChanged = () => server.sendToolListChanged()
  return server
}

/** As the examples of SDK 1.x have it, down to the 400 for a session that it does not know. */
export async function sdk1Remote (t, probe, options) {
  const sessions = new Map()
  const remote = await serveHttp(t, async (request, response, body) => {
    let transport = sessions.get(request.headers['mcp-session-id'])
    transport ??= new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: new InMemoryEventStore(),
      retryInterval: 20,
      onsessioninitialized: (id) => sessions.set(id, transport),
      ...options
    })
    if (transport.onmessage === undefined) await sdk1Server(probe).connect(transport)
    await transport.handleRequest(request, response, body)
  })
  return { ...remote, sessions }
}

export async function sdk2Remote (t, probe) {
  const handler = createMcpHandler(sdkFactory(probe), { legacy: 'reject' })
  t.teardown(() => handler.close())
  probe.toolsChanged = () => handler.notify.toolsChanged()
  return serveHttp(t, toNodeHandler(handler))
}

export const reply = (response, status, body, headers) =>
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body))
export const stream = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' })
export const event = (message, id) => `${id ? `id: ${id}\n` : ''}data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`
export const DISCOVERED = { resultType: 'complete', supportedVersions: [MODERN], capabilities: { tools: {} }, ttlMs: 0, cacheScope: 'private' }

/** Speaks just enough of one era. `on` has a handler for a JSON-RPC or HTTP method, or for `any`. */
export async function scripted (t, era, on = {}) {
  let sessions = 0
  const usual = (request, response, body) => {
    const answer = (result, headers) => reply(response, 200, { jsonrpc: '2.0', id: body.id, result: era === 'modern' ? { resultType: 'complete', ...result } : result }, headers)
    if (body?.id === undefined) return response.writeHead(body ? 202 : 405).end()
    if (request.rpc === 'server/discover') return era === 'modern' ? answer(DISCOVERED) : response.writeHead(400).end('No session')
    if (request.rpc === 'tools/list') return answer({ ...era === 'modern' && DISCOVERED, tools: [] })
    if (request.rpc !== 'initialize') return answer(text('done'))
    const serverInfo = { name: 'scripted', version: '1' }
    answer({ protocolVersion: LATEST_HANDSHAKE, capabilities: { tools: { listChanged: true } }, serverInfo }, { 'mcp-session-id': `s${++sessions}` })
  }
  const remote = await serveHttp(t, (request, response, body) =>
    (on.any ?? on[request.rpc ?? request.method] ?? usual)(request, response, body, () => usual(request, response, body)))
  return { ...remote, on }
}

/** Hosts `remote`. `call` calls a tool as a client of `era`, and resolves to the last message. */
export async function bridge (t, remote, era = 'modern', options) {
  const { app, url } = await serveLegs(t, remoteServer(typeof remote === 'string' ? { url: remote } : remote, options))
  const session = era === 'handshake' ? await shakeHands(url) : undefined
  const call = async (name = 'any', args = {}, headers) => {
    const build = session ? handshake : modern
    return (await send(url, build('tools/call', { name, arguments: args }, { headers: { ...session, ...headers } }))).last
  }
  return { app, url, session, call }
}

export const said = ({ result, error }) => result?.content[0].text ?? error.message
