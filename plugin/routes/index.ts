import type { FastifyInstance, FastifyPluginAsync, RouteOptions } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import type { RouteToolsOptions } from '../../types/routes.js'
import { decorateRequests } from '../endpoint/request-state.js'
import { aCount, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption, InvalidRoute } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import { isForwardable } from './headers.js'
import { receiveCalls, watchArrivals } from './route-call.js'
import { addRouteTool, type MarkedRoute } from './route-tool.js'

const aServer: Rule = [
  (value) => typeof objectOrEmpty(value).tool === 'function', 'what typedServer returns'
]
const OPTIONS: Record<string, Rule> = {
  server: aServer,
  forwardHeaders: [
    (value) => Array.isArray(value) && value.every(isForwardable),
    'a list of header names, with none about the MCP message itself, such as "content-type"'
  ],
  maxResponseBytes: aCount
}

/**
 * Makes a tool of each route that has `config.mcp` and is declared after it.
 *
 * @example
 * await app.register(routeTools, { server })
 * app.get('/issues/:id', { schema, config: { mcp: true } }, getIssue)
 */
export const routeTools: FastifyPluginAsync<RouteToolsOptions> = fastifyPlugin(plugin, {
  name: 'fastify-mcp-era/routes',
  fastify: '^5.3.2'
})

async function plugin (app: FastifyInstance, options: RouteToolsOptions): Promise<void> {
  checkOptions('routeTools', options, OPTIONS)
  const { server, forwardHeaders = ['authorization'], maxResponseBytes = 2 ** 20 } = options
  if (server === undefined) throw new InvalidOption(`routeTools needs "server": ${aServer[1]}.`)
  const settings = {
    server, maxResponseBytes, forwardHeaders: forwardHeaders.map((name) => name.toLowerCase())
  }
  decorateRequests(app)
  receiveCalls(app)

  const routes: MarkedRoute[] = []
  app.addHook('onRoute', function (route) {
    if ((route.config?.mcp ?? false) === false || isHeadTwin(route, routes)) return
    routes.push({ instance: this, options: route })
    watchArrivals(this, route)
  })
  // Only now has each context all of its shared schemas.
  app.addHook('onReady', async () => {
    for (const route of routes) {
      try {
        addRouteTool(route, settings)
      } catch (cause) {
        const { method, url } = route.options
        const problem = (cause as Error).message.replace('fastify-mcp-era: ', '')
        const error = new InvalidRoute(`${String(method)} ${url} cannot be a tool: ${problem}`)
        throw Object.assign(error, { cause })
      }
    }
    // Fastify has no way to read the config of a route that was declared earlier.
    if (routes.length > 0) return
    app.log.warn('routeTools saw no route with config.mcp. Await its registration before you ' +
      'declare them, in their context or one above it.')
  })
}

/** Fastify adds a HEAD route right after a GET route, for each form of its path. */
function isHeadTwin ({ method, url }: RouteOptions, earlier: MarkedRoute[]): boolean {
  const last = earlier.at(-1)?.options
  return method === 'HEAD' && last?.url.replace(/\/$/, '') === url.replace(/\/$/, '')
}

export default routeTools
export type { RouteToolDefinition, RouteToolsOptions } from '../../types/routes.js'
