import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { oauth } from 'fastify-mcp-era/oauth'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { open, until } from '../support/http.js'
import { now, RESOURCE } from '../support/issuer.js'
import { modern, text } from '../support/messages.js'

export const names = ({ tools, prompts }) => (tools ?? prompts).map(({ name }) => name)
export const owner = ({ headers }) => headers['x-user']
export const as = (headers) => ({ requestInit: { headers } })
export const warnings = ({ lines }) => lines.filter(({ level }) => level >= 40).map(({ msg }) => msg)

/** A server of SDK 1.x that counts its calls. `made` gets each one. */
export function counter (options, made = []) {
  return sdkServer(() => {
    const server = new McpServer({ name: 'counter', version: '1' })
    let count = 0
    server.registerTool('count', {}, () => text(++count))
    server.registerTool('grow', {}, () => {
      server.registerTool('grown', {}, () => text('new'))
      return text('grew')
    })
    made.push(server)
    return server
  }, options)
}

/** A token is its user's name and its scopes, joined by dots. */
export const auth = () => oauth({
  resource: RESOURCE,
  issuer: 'https://issuer.example',
  verify (token) {
    const [sub, ...scopes] = token.split('.')
    return { sub, scope: scopes.join(' '), aud: RESOURCE, exp: now() + 600 }
  }
})

/** Adds `heard()`, which gives the URI or the list of each announcement so far. */
export function hearing (stream) {
  const heard = () => stream.messages.filter(({ method }) => /list_changed|updated/.test(method))
    .map(({ method, params }) => params?.uri ?? method.split('/')[1])
  return Object.assign(stream, { heard })
}

export async function listenTo (t, url, uris, headers) {
  const notifications = { toolsListChanged: true, resourceSubscriptions: uris }
  const stream = await open(url, modern('subscriptions/listen', { notifications }, { headers }))
  t.teardown(() => stream.drop())
  await until(() => stream.messages.length > 0)
  return hearing(stream)
}
