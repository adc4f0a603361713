import { timingSafeEqual } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify, { type FastifyInstance, type onRequestAsyncHookHandler } from 'fastify'
import type { McpEraOptions } from '../../types/endpoint.js'
import { probeFor } from '../hosted/find-era.js'
import { mcpEra } from '../index.js'
import { digest } from '../protocol/digest.js'
import { objectOrEmpty } from '../protocol/json.js'
import { MODERN_REVISIONS } from '../protocol/revisions.js'
import { type Arguments, UsageError } from './arguments.js'
import { LOGGER, say } from './log.js'
import type { Hosted } from './servers.js'

const LOOPBACK = ['localhost', '127.0.0.1', '::1']

export async function serveHttp (given: Arguments, hosted: Hosted): Promise<FastifyInstance> {
  const { host, port, origin } = given
  if (!/^\d+$/.test(port) || Number(port) > 65535) {
    throw new UsageError('--port takes a number from 0 to 65535.')
  }
  const { server } = hosted
  const app = Fastify({ logger: LOGGER })
  await app.register(mcpEra, { ...server.legs, allowedOrigins: origin, ...await guardOf(given) })
  // It needs no key, so it tells nothing of the servers but how many are failing.
  app.get('/health', async (_request, reply) => {
    const failing = [...hosted.statuses.values()].filter(({ error }) => error).length
    const { ready } = server.stats()
    return reply.code(ready ? 200 : 503).send({ ready, servers: hosted.statuses.size, failing })
  })
  await app.listen({ host, port: Number(port) }).catch(({ code }: NodeJS.ErrnoException) => {
    throw new UsageError(`Cannot listen on ${host}:${port} (${code}). Try another --port.`)
  })
  console.log(`Serving MCP at ${app.listeningOrigin}/mcp`)
  return app
}

/** Lists the tools until each server has answered or failed, which also starts them all. */
export async function greetServers (
  app: FastifyInstance, { key }: Arguments, { server, statuses }: Hosted
): Promise<void> {
  const method = 'tools/list'
  const headers = {
    'mcp-protocol-version': MODERN_REVISIONS.at(-1), 'mcp-method': method, 'x-api-key': key ?? ''
  }
  const isSilent = (): boolean => [...statuses.values()].some((it) => Object.keys(it).length === 0)
  for (let cursor: unknown; server.stats().ready && isSilent();) {
    const params = { ...probeFor('modern').params, cursor }
    const payload = { jsonrpc: '2.0', id: 0, method, params }
    const response = await app.inject({ method: 'POST', url: '/mcp', headers, payload })
    cursor = objectOrEmpty(response.json().result).nextCursor
    if (cursor === undefined) await sleep(200)
  }
}

async function guardOf (given: Arguments): Promise<Partial<McpEraOptions>> {
  const { host, key, issuer, resource } = given
  if ((issuer === undefined) !== (resource === undefined) || (issuer && key !== undefined)) {
    throw new UsageError('Give --issuer together with --resource, and with no key.')
  }
  if (issuer !== undefined) {
    const { oauth } = await import('../oauth/index.js')
    say('Servers start when a caller with a token first uses them.')
    return { auth: oauth({ issuer, resource: resource as string }) }
  }
  if (key === '') throw new UsageError('The key is empty. Set MCP_ERA_KEY to a long random text.')
  if (key !== undefined) return { routeOptions: { onRequest: demandKey(key) } }
  // A web page can make its own name resolve to loopback, but cannot change its Host header.
  if (LOOPBACK.includes(host)) return { allowedHosts: ['localhost', '127.0.0.1', '[::1]'] }
  throw new UsageError(`Anyone who reaches ${host} could use these servers. Set MCP_ERA_KEY, or ` +
    'give --issuer and --resource.')
}

function demandKey (key: string): onRequestAsyncHookHandler {
  const wanted = Buffer.from(digest(key))
  const isKey = (sent: unknown): boolean =>
    typeof sent === 'string' && timingSafeEqual(Buffer.from(digest(sent)), wanted)
  return async ({ headers }, reply) => {
    const bearer = /^bearer +(.*)/i.exec(headers.authorization ?? '')?.[1]
    if (isKey(bearer) || isKey(headers['x-api-key'])) return
    return reply.code(401).header('www-authenticate', 'Bearer')
      .send({ error: 'Send the key as a bearer token, or in X-API-Key.' })
  }
}
