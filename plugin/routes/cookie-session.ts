import type { FastifyRequest } from 'fastify'

/** What @fastify/session puts on a request. `session` is `{}` while it loads. */
type WithSession = FastifyRequest & { sessionStore?: object, session?: object | null }

/**
 * With @fastify/session, each request loads a copy of the session and saves it as its response
 * begins. The MCP request's copy would undo what the route has changed, even a logout. So from
 * here on it has the route's. Its response may begin while the route runs, hence the getter.
 */
export function shareCookieSession (route: WithSession, mcp: WithSession): void {
  const store = route.sessionStore
  if (store === undefined || store !== mcp.sessionStore || !route.headers.cookie) return
  const own = mcp.session
  Object.defineProperty(mcp, 'session', {
    configurable: true,
    get: () => route.session && !('sessionId' in route.session) ? own : route.session,
    set: (session: object | null) => { route.session = session }
  })
}
