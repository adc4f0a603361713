import mcpEra from 'fastify-mcp-era'
import { routeTools } from 'fastify-mcp-era/routes'
import { typedServer } from 'fastify-mcp-era/typed'
import { inject, loggingApp } from './endpoint.js'
import { modern } from './messages.js'

export const object = (properties, more) => ({ type: 'object', properties, ...more })
export const STRING = { type: 'string' }
export const INTEGER = { type: 'integer' }
/** The options of a route that is the tool `name`. */
export const tool = (name, schema, definition) => ({ schema, config: { mcp: { name, ...definition } } })
export const echo = ({ params, query, body }) => ({ params, query, body })

/** An app with the routes that `declare` adds. `before` runs ahead of the plugin. It is booted by its first request. */
export async function routesApp (t, declare, { fastify, typed, endpoint, before, ...options } = {}) {
  const app = loggingApp(fastify)
  t.teardown(() => app.close())
  const server = typedServer({ name: 'routes', version: '1' }, typed)
  await before?.(app)
  await app.register(routeTools, { server, ...options })
  await app.register(mcpEra, { ...server.legs, ...endpoint })
  await declare(app)
  const ask = async (method, params, headers) => (await inject(app, modern(method, params, { headers }))).json().result
  const call = (name, args, headers) => ask('tools/call', { name, arguments: args }, headers)
  return {
    app,
    server,
    call,
    text: async (...args) => (await call(...args)).content[0].text,
    data: async (...args) => (await call(...args)).structuredContent,
    tools: async () => Object.fromEntries((await ask('tools/list')).tools.map(({ name, ...rest }) => [name, rest]))
  }
}
