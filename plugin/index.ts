import type { FastifyInstance, FastifyPluginAsync, FastifyPluginCallback, RegisterOptions } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import type { Era } from '../types/classify.js'
import type { McpEraOptions, Versions } from '../types/endpoint.js'
import { guardVersionHeader } from './endpoint/admit.js'
import { readBodies } from './endpoint/body.js'
import { resolveOptions, type Settings } from './endpoint/options.js'
import { refuseUnexpected } from './endpoint/refuse.js'
import { decorateRequests } from './endpoint/request-state.js'
import { Routes } from './endpoint/routes.js'
import { validateExactly } from './endpoint/validation.js'
import { classifyRequest } from './endpoint/verdict.js'

/**
 * Serves both eras of MCP on one URL.
 *
 * @example
 * await app.register(mcpEra, {
 *   modern: async (leg) => { leg.post('/', answer) },
 *   handshake: async (leg) => { leg.post('/', answer) }
 * })
 */
export const mcpEra: FastifyPluginAsync<McpEraOptions> = fastifyPlugin(async (app: FastifyInstance, options: McpEraOptions) => {
  const settings = resolveOptions(options)
  decorateRequests(app)
  // fastify-plugin makes Fastify ignore these three, so an inner child takes them.
  const { logLevel, logSerializers } = options as RegisterOptions
  await app.register(async (endpoint) => mount(endpoint, settings), { prefix: settings.prefix, logLevel, logSerializers })
}, { name: 'fastify-mcp-era', fastify: '^5.12.0' })

/** The header picks one of two contexts, and the body then confirms or refuses. See docs/architecture.md. */
async function mount (endpoint: FastifyInstance, settings: Settings): Promise<void> {
  const { versions } = settings
  const routes = new Routes(endpoint, settings)
  readBodies(endpoint)
  validateExactly(endpoint)
  endpoint.setErrorHandler(refuseUnexpected)

  async function serve (context: FastifyInstance, era: Era): Promise<void> {
    routes.watch(context, era)
    context.addHook('preHandler', classifyRequest(era, versions))
    const leg = settings[era] as FastifyPluginCallback<{ versions: Versions }> | undefined
    if (leg !== undefined) await context.register(leg, { versions })
    routes.check()
  }

  await endpoint.register(async function modern (context) {
    await serve(context, 'modern')
  })
  await endpoint.register(async function handshake (context) {
    context.addHook('onRequest', guardVersionHeader(versions))
    await serve(context, 'handshake')
    routes.routeTheRest(context)
  })
}

export default mcpEra
export * from './classify/index.js'
export { JsonRpcErrorResponse, JsonRpcNotification, JsonRpcRequest, ModernEnvelope } from './endpoint/schemas.js'
export type { Leg, McpEraOptions } from '../types/endpoint.js'
