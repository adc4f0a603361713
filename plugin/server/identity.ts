// Who a caller is: the answers of the `tenant`, `sessions.owner` and `authInfo` options, and of
// the endpoint's OAuth.

import type { FastifyRequest } from 'fastify'
import { stateOf } from '../endpoint/request-state.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { Caller } from '../sessions/caller.js'
import type { SessionAccess } from '../sessions/cluster.js'
import type { HttpCaller } from './handler.js'
import type { LayerOptions } from './options.js'

type Namer = (request: FastifyRequest) => string | Promise<string>

/** Callers with no name would share what belongs to one of them. */
export async function nameOf (
  request: FastifyRequest, namer: Namer, option: string
): Promise<string> {
  const name = await namer(request)
  if (typeof name === 'string' && name !== '') return name
  throw new Error(`${option} must return a string that is not empty.`)
}

/** Empty when callers have no names. */
export function ownerOf (request: FastifyRequest, options: LayerOptions): string | Promise<string> {
  const owner = options.sessions && options.sessions.owner
  return owner ? nameOf(request, owner, 'sessions.owner') : request.mcpAuth?.subject ?? ''
}

export function accessOf ({ request, owner, tenant }: HttpCaller): SessionAccess {
  // With a path such as `/t/:tenant/mcp`, each value of the parameter is an endpoint of its own.
  const values = Object.values(objectOrEmpty(request.params))
  return { owner, tenant, pathParams: values.length === 0 ? '' : JSON.stringify(values) }
}

/** A modern call has needed no owner so far. */
export function modernAccessOf (
  caller: Caller, options: LayerOptions
): SessionAccess | Promise<SessionAccess> {
  if (caller.access !== undefined) return caller.access
  const local = caller as HttpCaller
  const named = (owner: string): SessionAccess => ({ ...accessOf(local), owner })
  const owner = ownerOf(local.request, options)
  return typeof owner === 'string' ? named(owner) : owner.then(named)
}

/** An accepted token in the shape of the SDK's `AuthInfo`, which is also how it is relayed. */
export function authInfoOfToken (request: FastifyRequest): object | undefined {
  const { mcpAuth, protectedResource } = stateOf(request)
  if (mcpAuth === null || protectedResource === null) return undefined
  const { token, clientId = '', scopes, expiresAt, subject, claims } = mcpAuth
  const { url, metadataUrl: resourceMetadataUrl } = protectedResource
  const extra = { subject, claims }
  return { token, clientId, scopes, expiresAt, resource: url, resourceMetadataUrl, extra }
}
