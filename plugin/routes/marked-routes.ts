// Collects the routes that have `config.mcp`, and stops the boot if there is one that it missed.
import type { FastifyInstance, FastifyRequest, RouteOptions } from 'fastify'
import { InvalidRoute } from '../options/errors.js'
import { watchRoute } from './route-call.js'

type Config = FastifyRequest['routeOptions']['config']

export interface MarkedRoute {
  /** The context that declared it, and so has its shared schemas. */
  instance: FastifyInstance
  options: RouteOptions
}

/** An app may register the plugin several times, and one of them must have seen each route. */
const kSeen = Symbol.for('fastify-mcp-era.routeSeen')

/** The list grows as routes are declared. */
export function collectRoutes (app: FastifyInstance): MarkedRoute[] {
  const routes: MarkedRoute[] = []
  app.addHook('onRoute', function (route) {
    if (!isMarked(route.config)) return
    route.config = Object.assign({ [kSeen]: true }, route.config)
    if (isHeadTwin(route, routes)) return
    routes.push({ instance: this, options: route })
    watchRoute(this, route)
  })
  return routes
}

export function refuseMissedRoutes (app: FastifyInstance): void {
  const missed = allConfigs(app).find((config) => isMarked(config) && !(kSeen in config))
  if (missed === undefined) return
  throw new InvalidRoute(`${String(missed.method)} ${missed.url} cannot be a tool: routeTools ` +
    "did not see its config.mcp. Await the plugin's registration before you declare the route, " +
    'in its context or one above it, and after any onRoute hook that marks routes.')
}

/**
 * `onRoute` sees no route that came earlier or lies outside its context. Only `printRoutes` visits
 * them all, and hands each to `buildPrettyMeta`. The router would put its own function in that
 * option's place, which the empty setter prevents.
 */
function allConfigs (app: FastifyInstance): Config[] {
  const configs: Config[] = []
  const visit = ({ store }: { store: { config: Config } }): object => {
    configs.push(store.config)
    return {}
  }
  for (const method of app.supportedMethods) {
    const options = { method, includeMeta: true }
    Object.defineProperty(options, 'buildPrettyMeta', { get: () => visit, set () {} })
    app.printRoutes(options)
  }
  return configs
}

function isMarked (config: RouteOptions['config']): boolean {
  return (config?.mcp ?? false) !== false
}

/** Fastify adds a HEAD route right after a GET route, for each form of its path. */
function isHeadTwin ({ method, url }: RouteOptions, earlier: MarkedRoute[]): boolean {
  const last = earlier.at(-1)?.options
  return method === 'HEAD' && last?.url.replace(/\/$/, '') === url.replace(/\/$/, '')
}
