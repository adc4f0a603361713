// Calls a tool of SDK 1.x in a process where importing SDK 2.x fails with the code in its argument.
import { register } from 'node:module'

register(`data:text/javascript,${encodeURIComponent(`export function resolve (name, context, next) {
  if (!name.startsWith('@modelcontextprotocol/server')) return next(name, context)
  throw Object.assign(new Error(name), { code: '${process.argv[2]}' })
}`)}`)

const { sdkServer } = await import('fastify-mcp-era/sdk')
const { endpoint, inject } = await import('../support/endpoint.js')
const { modern } = await import('../support/messages.js')
const { oldFactory } = await import('../support/old-server.js')

const app = await endpoint(sdkServer(oldFactory({}), { shared: false }).legs)
console.log((await inject(app, modern('tools/call', { name: 'count' }))).json().result.content[0].text)
