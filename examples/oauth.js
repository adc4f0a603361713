// An MCP server behind OAuth, with an issuer to try it against. Give its URL to a client that can sign in.
import { McpServer, requireScopes } from '@modelcontextprotocol/server'
import Fastify from 'fastify'
import mcpEra from 'fastify-mcp-era'
import { oauth } from 'fastify-mcp-era/oauth'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { listen } from './listen.js'
import { startIssuer } from './oauth-issuer.js'

const resource = `http://127.0.0.1:${process.env.PORT ?? 3000}/mcp`
const tokenSeconds = Number(process.env.TOKEN_SECONDS ?? 600)
const { issuer, close } = await startIssuer({ resource, scopes: ['mcp'], stepUpScopes: ['notes:write'], tokenSeconds })

const text = (value) => ({ content: [{ type: 'text', text: value }] })

function createServer () {
  const server = new McpServer({ name: 'notes', version: '1.0.0' })
  server.registerTool('my_scopes', {}, ({ http }) => text(http.authInfo.scopes.join(' ')))
  server.registerTool('clear_notes', { scopeChallenge: requireScopes('notes:write') }, () => text('Cleared.'))
  return server
}

const app = Fastify({ logger: { level: 'warn' } })
const auth = oauth({ resource, issuer, scopes: ['mcp'] })
await app.register(mcpEra, { ...sdkServer(createServer).legs, auth })

app.addHook('onClose', async () => close())
await listen(app)
console.log(`Its issuer is ${issuer}, which signs everyone in as demo-user.`)
