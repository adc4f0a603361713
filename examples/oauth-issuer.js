// An authorization server for trying things out. It keeps everything in memory, lets any client
// register, and signs every visitor in as "demo-user" with no password, so it listens on loopback only.
import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import Provider, { errors } from 'oidc-provider'

const HOUR = 3600

export async function startIssuer ({ resource, scopes, stepUpScopes, tokenSeconds }) {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const issuer = `http://127.0.0.1:${server.address().port}`
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 })

  const provider = new Provider(issuer, {
    jwks: { keys: [privateKey.export({ format: 'jwk' })] },
    cookies: { keys: [randomUUID()] },
    // A client can later ask only for those of these that it named when it registered. So the scopes
    // for a step up, which it cannot know by then, are left to the resource below.
    scopes: ['openid', 'offline_access', ...scopes],
    ttl: { AccessToken: tokenSeconds, RefreshToken: HOUR, Grant: HOUR, Session: HOUR, Interaction: HOUR },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: (_context, client) => client.grantTypeAllowed('refresh_token'),
    renderError: (context, error) => { context.body = error },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      // The client names the MCP server as its `resource`, which becomes the audience of a JWT.
      resourceIndicators: {
        getResourceServerInfo (_context, requested) {
          if (requested !== resource) throw new errors.InvalidTarget()
          return { scope: [...scopes, ...stepUpScopes].join(' '), audience: resource, accessTokenFormat: 'jwt' }
        }
      }
    }
  })

  // Here a real issuer shows its sign-in and consent pages.
  provider.use(async (context, next) => {
    if (!context.path.startsWith('/interaction/')) return next()
    const { params } = await provider.interactionDetails(context.req, context.res)
    const grant = new provider.Grant({ accountId: 'demo-user', clientId: params.client_id })
    grant.addOIDCScope(params.scope)
    grant.addResourceScope(resource, params.scope)
    const result = { login: { accountId: 'demo-user' }, consent: { grantId: await grant.save() } }
    context.redirect(await provider.interactionResult(context.req, context.res, result))
  })

  server.on('request', provider.callback())
  return { issuer, close: () => server.close().closeAllConnections() }
}
