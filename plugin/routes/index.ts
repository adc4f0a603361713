import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import type { RouteToolsOptions } from '../../types/routes.js'
import { decorateRequests } from '../endpoint/request-state.js'
import { aCount, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption, InvalidRoute } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import { rememberReplies } from './cookies.js'
import { collectRoutes, refuseMissedRoutes } from './marked-routes.js'
import { isForwardable } from './request.js'
import { receiveCalls } from './route-call.js'
import { addRouteTool } from './route-tool.js'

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
  const { server, maxResponseBytes = 2 ** 20 } = options
  if (server === undefined) throw new InvalidOption(`routeTools needs "server": ${aServer[1]}.`)
  const forwardHeaders = options.forwardHeaders?.map((name) => name.toLowerCase())
  decorateRequests(app)
  receiveCalls(app)
  if (forwardHeaders?.includes('cookie') === true) rememberReplies(app)

  const routes = collectRoutes(app)
  // Only now has each context all of its shared schemas.
  app.addHook('onReady', async () => {
    refuseMissedRoutes(app)
    for (const route of routes) {
      try {
        addRouteTool(route, server, forwardHeaders, maxResponseBytes)
      } catch (cause) {
        const { method, url } = route.options
        const problem = (cause as Error).message.replace('fastify-mcp-era: ', '')
        const error = new InvalidRoute(`${String(method)} ${url} cannot be a tool: ${problem}`)
        throw Object.assign(error, { cause })
      }
    }
  })
}

export default routeTools
export type { RouteToolDefinition, RouteToolsOptions } from '../../types/routes.js'
