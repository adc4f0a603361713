import type { IncomingMessage } from 'node:http'
import type { FastifyInstance, RouteOptions } from 'fastify'
import type { Era } from '../../types/classify.js'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'

/**
 * Lets the router pick the context by the version header, and returns what marks a route as one era's.
 * Endpoints that serve the same modern revisions share a strategy, since each one runs for every request of the app.
 */
export function constrainByEra (endpoint: FastifyInstance, modern: readonly string[]): (route: RouteOptions, era: Era) => void {
  // The router writes this name into code, so it must be an identifier.
  const name = ['mcpEra', ...modern].join('_').replaceAll('-', '')
  if (!endpoint.hasConstraintStrategy(name)) {
    endpoint.addConstraintStrategy({
      name,
      storage: () => new Map() as never,
      deriveConstraint: (request: IncomingMessage): Era =>
        request.method === 'POST' && modern.includes(headerValue(request.headers[PROTOCOL_VERSION_HEADER]) ?? '') ? 'modern' : 'handshake'
    })
  }
  return (route, era) => {
    // The route with the most constraints wins, so a handshake route that has any must also turn modern requests down.
    if (era === 'modern' || countConstraints(route) > 0) route.constraints = { ...route.constraints, [name]: era }
  }
}

export function countConstraints ({ constraints = {} }: Pick<RouteOptions, 'constraints'>): number {
  return Object.keys(constraints).length
}
