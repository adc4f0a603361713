import type { FastifyInstance, FastifyRequest } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { MessageSummary } from '../classify/summary.js'

/** What the endpoint has found out about a request so far. */
export class RequestState {
  mcpEra: Era | null = null
  mcpVersion: string | null = null
  mcpRawBody: Buffer | null = null
  mcpRefusal: string | null = null
  /** The POST body as it was sent: `undefined` until reading begins, and `null` until it has been parsed. */
  sent: MessageSummary | MessageSummary[] | null | undefined = undefined
  /** The version header, if the handshake context's guard refuses it. */
  refusedHeader: string | null = null
}

// Registered, so that two copies of the package in one app can share the decorations.
const kState = Symbol.for('fastify-mcp-era.findings')

type Carrier = FastifyRequest & { [kState]?: RequestState }

export function stateOf (request: Carrier): RequestState {
  return (request[kState] ??= new RequestState())
}

/**
 * The decorations belong to the app, so that its hooks see them. As getters they cost its other routes nothing,
 * where Fastify would copy plain values onto every request.
 */
export function decorateRequests (app: FastifyInstance): void {
  for (const name of ['mcpEra', 'mcpVersion', 'mcpRawBody', 'mcpRefusal'] as const) {
    if (!app.hasRequestDecorator(name)) app.decorateRequest(name, { getter (this: Carrier) { return this[kState]?.[name] ?? null } })
  }
}
