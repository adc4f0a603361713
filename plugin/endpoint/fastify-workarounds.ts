// The four places where the endpoint reaches into Fastify, because no hook or option does the job.
// test/endpoint/fastify-workarounds.test.js checks what each assumes of Fastify, and fails when a
// release changes it.
import type { FastifyInstance, FastifyRequest, RouteOptions, RouteShorthandOptions } from 'fastify'
import { isObject } from '../protocol/json.js'

type Rewrite = (options: RouteShorthandOptions) => RouteShorthandOptions
type Shorthand = (this: FastifyInstance, url: string, options: unknown, handler: unknown) => unknown

/**
 * Keeps Fastify from parsing the body of a request such as a DELETE, which has none in MCP, though
 * some clients give it a `Content-Type`. Without the header, Fastify calls only the endpoint's
 * catch-all parser, which reads nothing.
 *
 * Fastify refuses a malformed `Content-Type` before it calls any parser, and `addHttpMethod` would
 * change DELETE for the whole app. The `request.headers` setter could hide the header, but it drops
 * what the app's hooks have set that way, and makes every later read copy all the headers.
 */
export function skipBodyParsing (request: FastifyRequest): void {
  delete request.raw.headers['content-type']
  // A hook that has assigned `request.headers` may have put a copy of the header there.
  if (request.headers['content-type'] !== undefined) {
    request.headers = { ...request.headers, 'content-type': undefined }
  }
}

/**
 * Passes the options of every route declared in `context` or below through `rewrite`, by replacing
 * `route` and its shorthands on that context alone.
 *
 * An `onRoute` hook would be too late. The app's own run first, and @fastify/rate-limit reads
 * `config` in one. By then Fastify has also decided whether a GET route gets a HEAD route.
 */
export function rewriteRouteOptions (context: FastifyInstance, rewrite: Rewrite): void {
  const { route } = context
  context.route = function (this: FastifyInstance, options: RouteOptions) {
    return route.call(this, rewrite(options) as RouteOptions)
  } as FastifyInstance['route']

  // Fastify's own `get`, `post` and the rest do not call `route`, so they are replaced too.
  for (const method of [...context.supportedMethods, 'all']) {
    const name = method.toLowerCase()
    Reflect.set(context, name, wrapShorthand(Reflect.get(context, name), rewrite))
  }
}

/** Leaves the arguments for Fastify's own shorthand to check, so that it throws as usual. */
function wrapShorthand (shorthand: Shorthand, rewrite: Rewrite): Shorthand {
  return function (url, options, handler) {
    if (typeof options === 'function' && !handler) {
      return shorthand.call(this, url, rewrite({}), options)
    }
    return shorthand.call(this, url, isObject(options) ? rewrite(options) : options, handler)
  }
}

/**
 * Keeps the URL that the `onRoute` hooks saw in a route's options. Fastify goes on to add the twin
 * with a trailing slash, and writes that URL into the same object, which @fastify/swagger has kept
 * to read later. Declaring the twin as a route of its own would give it a second rate limit.
 */
export function keepRouteUrl (context: FastifyInstance, route: RouteOptions): void {
  const { url } = route
  context.after(() => { Object.assign(route, { url, path: url }) })
}

/**
 * The app that `context` is part of, for a route that no prefix may move. Fastify has no accessor
 * for it, but makes each encapsulated context with its parent as the prototype.
 */
export function rootOf (context: FastifyInstance): FastifyInstance {
  const parent: FastifyInstance = Object.getPrototypeOf(context)
  return 'route' in parent ? rootOf(parent) : context
}
