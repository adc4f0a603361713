import type { FastifyRequest } from 'fastify'

/** It is `null` at first and after a logout, and `{}` while it loads. */
type CookieSession = object | null | undefined

/** What @fastify/session puts on a request. */
type WithSession = FastifyRequest & { sessionStore?: object, session?: CookieSession }

/**
 * With @fastify/session, each request loads a copy of the session and saves it as its response
 * begins. The MCP request's copy would undo what the route has changed, even a logout. So it gets
 * the route's, and at once, since its response may begin while the route runs.
 */
export function shareCookieSession (route: WithSession, mcp: WithSession): void {
  const store = route.sessionStore
  if (store === undefined || store !== mcp.sessionStore || !route.headers.cookie) return
  let current = route.session
  const set = (session: CookieSession): void => {
    current = session
    if (!session || 'sessionId' in session) mcp.session = session
  }
  if (current) set(current)
  Object.defineProperty(route, 'session', { configurable: true, get: () => current, set })
}
