import type { IncomingMessage } from 'node:http'
import type { FastifyInstance, RouteOptions } from 'fastify'
import type { Era } from '../../types/classify.js'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'

/** Makes a route match only the requests whose version header points to `era`. */
export type ConstrainRoute = (route: RouteOptions, era: Era) => void

/**
 * Adds a constraint strategy with which the router picks an era by the version header. Each
 * strategy runs for every request of the app, so endpoints with the same revisions share one.
 */
export function addEraConstraint (
  endpoint: FastifyInstance, modernRevisions: readonly string[]
): ConstrainRoute {
  // The router writes this name into generated code, so it must be an identifier.
  const name = ['mcpEra', ...modernRevisions].join('_').replaceAll('-', '')

  function deriveConstraint (request: IncomingMessage): Era {
    if (request.method !== 'POST') return 'handshake'
    const headerVersion = headerValue(request.headers[PROTOCOL_VERSION_HEADER])
    return modernRevisions.includes(headerVersion ?? '') ? 'modern' : 'handshake'
  }

  if (!endpoint.hasConstraintStrategy(name)) {
    endpoint.addConstraintStrategy({ name, storage: () => new Map() as never, deriveConstraint })
  }
  return (route, era) => {
    // A handshake route with no constraints gets whatever the modern route leaves. One that has
    // some needs this one too, because the router prefers the route with the most constraints.
    if (era === 'handshake' && countConstraints(route) === 0) return
    route.constraints = { ...route.constraints, [name]: era }
  }
}

export function countConstraints ({ constraints = {} }: Pick<RouteOptions, 'constraints'>): number {
  return Object.keys(constraints).length
}
