// The MCP request and the route's each load a copy of a cookie session, and each saves it. The
// older copy would undo what the route has changed, even a logout. So the MCP request gets the
// route's.
import type { FastifyRequest } from 'fastify'
import type { Headers } from './headers.js'

type CookieSession = object | null | undefined

/** What @fastify/session puts on a request, and express-session on a raw one. */
interface WithSession {
  headers: Headers
  sessionStore?: object
  session?: CookieSession
}

/** @fastify/session saves as a response begins, which may be while the route runs. */
export function shareFastifySession (
  route: FastifyRequest & WithSession, mcp: FastifyRequest & WithSession
): void {
  if (!haveSameSession(route, mcp)) return
  let current = route.session
  const set = (session: CookieSession): void => {
    current = session
    // It is `{}` while it loads, and `null` after a logout.
    if (!session || 'sessionId' in session) mcp.session = session
  }
  if (current) set(current)
  Object.defineProperty(route, 'session', { configurable: true, get: () => current, set })
}

/** express-session saves as a response ends, so this can wait for the end of the route's. */
export function shareExpressSession (route: WithSession, mcp: WithSession): void {
  if (haveSameSession(route, mcp)) mcp.session = route.session
}

function haveSameSession ({ sessionStore, headers }: WithSession, mcp: WithSession): boolean {
  return sessionStore !== undefined && sessionStore === mcp.sessionStore && Boolean(headers.cookie)
}
