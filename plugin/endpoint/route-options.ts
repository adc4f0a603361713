import type { FastifyInstance, RouteHandlerMethod, RouteOptions, RouteShorthandOptions } from 'fastify'

const HOOKS = [
  'onRequest', 'preParsing', 'preValidation', 'preHandler', 'preSerialization', 'onSend', 'onResponse',
  'onError', 'onTimeout', 'onRequestAbort'
] as const
const TABLES = ['config', 'schema', 'constraints'] as const

/**
 * Merges `shared` into every route declared below `endpoint`. An `onRoute` hook would be too late: the app's own
 * run first, and @fastify/rate-limit reads `config` there. Fastify has settled on a HEAD twin by then, too.
 */
export function shareRouteOptions (endpoint: FastifyInstance, shared: RouteShorthandOptions): void {
  const { route } = endpoint
  endpoint.route = function (this: FastifyInstance, own: RouteOptions) {
    return route.call(this, merge(shared, own))
  } as FastifyInstance['route']

  // Fastify's shorthands do not go through `route`.
  const shorthand = (method: string | string[]) =>
    function (this: FastifyInstance, url: string, options: RouteShorthandOptions | RouteHandlerMethod, handler: RouteHandlerMethod) {
      return this.route({ handler, ...(typeof options === 'function' ? { handler: options } : options), method, url })
    }
  for (const method of endpoint.supportedMethods) Reflect.set(endpoint, method.toLowerCase(), shorthand(method))
  Reflect.set(endpoint, 'all', shorthand(endpoint.supportedMethods))
}

function merge (shared: RouteShorthandOptions, own: RouteOptions): RouteOptions {
  const merged = { ...shared, ...own, exposeHeadRoute: false }
  for (const name of TABLES) {
    if (shared[name] !== undefined) Reflect.set(merged, name, { ...shared[name], ...own[name] })
  }
  // Always a new array, because plugins push their hooks onto it.
  for (const name of HOOKS) Reflect.set(merged, name, [shared[name] ?? [], own[name] ?? []].flat())
  return merged
}
