import type { FastifyInstance } from 'fastify'
import type { Outline } from '../classify/outline.js'

/** The POST body as it was sent: `undefined` until reading begins, and `null` until it has been parsed. */
export const kSent = Symbol('mcp.sent')
/** The version header, if the handshake context's guard refuses it. */
export const kRefusedHeader = Symbol('mcp.refusedHeader')

declare module 'fastify' {
  interface FastifyRequest {
    /** @internal */
    [kSent]: Outline | Outline[] | null | undefined
    /** @internal */
    [kRefusedHeader]: string | null
  }
}

/** The public decorations belong to the app, so that its hooks see them. Endpoints share them. */
export function decorateApp (app: FastifyInstance): void {
  for (const name of ['mcpEra', 'mcpVersion', 'mcpRawBody', 'mcpRefusal']) {
    if (!app.hasRequestDecorator(name)) app.decorateRequest(name, null)
  }
}

export function decorateEndpoint (endpoint: FastifyInstance): void {
  endpoint.decorateRequest(kSent, undefined)
  endpoint.decorateRequest(kRefusedHeader, null)
}
