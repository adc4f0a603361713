import { typedServer } from 'fastify-mcp-era/typed'
import { send } from './http.js'
import { serveLegs } from './servers.js'

export const newServer = (options) => typedServer({ name: 'test', version: '1' }, options)

/** Gives `ask(request)`, which also has `result(request)`, `app` and `url`. */
export async function serve (t, server, options) {
  const { app, url } = await serveLegs(t, server, options)
  const ask = (request) => send(url, request)
  return Object.assign(ask, { app, url, result: async (request) => (await ask(request)).last.result })
}

export const completing = (ref, name = 'id', value = '') => ({ ref, argument: { name, value } })
export const promptRef = (name) => ({ type: 'ref/prompt', name })
export const resourceRef = (uri) => ({ type: 'ref/resource', uri })
export const loggedErrors = ({ lines }) => lines.filter(({ err }) => err).map(({ err }) => err.message)
