import type { FastifyRequest } from 'fastify'
import { pathParamsOf } from '../call/caller.js'
import type { Identify } from '../http/exchange.js'
import { andThen } from '../protocol/attempt.js'
import type { LayerOptions } from './options.js'

type FindName = (request: FastifyRequest) => string | Promise<string>

/** Callers with no name would share what belongs to one of them. */
export async function nameOf (
  request: FastifyRequest, find: FindName, option: string
): Promise<string> {
  const name = await find(request)
  if (typeof name === 'string' && name !== '') return name
  throw new Error(`${option} must return a string that is not empty.`)
}

/** The owner is whom `sessions.owner` names, or else the subject of the OAuth token. */
export function identifyBy ({ sessions }: LayerOptions): Identify {
  const find = sessions ? sessions.owner : undefined
  return ({ request, tenant }) => {
    const named = find ? nameOf(request, find, 'sessions.owner') : request.mcpAuth?.subject ?? ''
    return andThen(named, (owner) => ({ owner, tenant, pathParams: pathParamsOf(request) }))
  }
}
