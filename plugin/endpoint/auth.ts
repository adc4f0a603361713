import type { FastifyInstance, onRequestHookHandler, RouteShorthandOptions } from 'fastify'
import type { Auth } from '../../types/endpoint.js'
import type { Rule } from '../options/check.js'
import { objectOrEmpty } from '../protocol/json.js'

/** The `auth` option from the inside. The endpoint knows no more of OAuth, and loads none of it. */
export interface AttachableAuth extends Auth {
  /** Runs once for each endpoint, at boot. The hook refuses a request, or sets its `mcpAuth`. */
  attach (
    endpoint: FastifyInstance, routeOptions: RouteShorthandOptions
  ): Promise<onRequestHookHandler>
}

export const anAuth: Rule = [
  (value) => typeof objectOrEmpty(value).attach === 'function',
  'what oauth() of "fastify-mcp-era/oauth" returns'
]
