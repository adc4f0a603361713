import type { FastifyInstance, RouteShorthandOptions } from 'fastify'
import { rewriteRouteOptions } from './fastify-workarounds.js'

const HOOKS = [
  'onRequest', 'preParsing', 'preValidation', 'preHandler', 'preSerialization', 'onSend',
  'onResponse', 'onError', 'onTimeout', 'onRequestAbort'
] as const
const MERGED_BY_KEY = ['config', 'schema', 'constraints'] as const

/** Merges `shared`, the plugin's `routeOptions`, into every route declared below `endpoint`. */
export function shareRouteOptions (endpoint: FastifyInstance, shared: RouteShorthandOptions): void {
  rewriteRouteOptions(endpoint, (own) => merge(shared, own))
}

function merge (shared: RouteShorthandOptions, own: RouteShorthandOptions): RouteShorthandOptions {
  // Fastify answers a HEAD by running the GET handler, which here would open an event stream.
  const merged = { ...shared, ...own, exposeHeadRoute: false }
  for (const name of MERGED_BY_KEY) {
    if (shared[name] !== undefined) Reflect.set(merged, name, { ...shared[name], ...own[name] })
  }
  for (const name of HOOKS) {
    // Plugins push their hooks onto a route's array, so no two routes may share one.
    const hooks = [shared[name] ?? [], own[name] ?? []].flat()
    Reflect.set(merged, name, hooks)
  }
  return merged
}
