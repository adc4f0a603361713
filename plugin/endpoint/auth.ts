import type { FastifyInstance, onRequestHookHandler, RouteShorthandOptions } from 'fastify'
import type { Auth, Versions } from '../../types/endpoint.js'
import type { Rule } from '../options/check.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { AllowPredicate } from './allowed.js'

/** The settings of an endpoint that its `auth` needs. */
interface AuthContext {
  routeOptions: RouteShorthandOptions
  allowsHost: AllowPredicate | undefined
}

/** The `auth` option from the inside. The endpoint knows no more of OAuth, and loads none of it. */
export interface AttachableAuth extends Auth {
  /** Runs once for each endpoint, at boot. The hook refuses a request, or sets its `mcpAuth`. */
  attach (endpoint: FastifyInstance, context: AuthContext): Promise<onRequestHookHandler>
}

export const anAuth: Rule = [
  (value) => typeof objectOrEmpty(value).attach === 'function',
  'what oauth() of "fastify-mcp-era/oauth" returns'
]

/** The endpoints that have the `auth` option, by the `versions` object that their legs get. */
export const protectedEndpoints = new WeakSet<Versions>()
