import type { FastifyInstance, onRequestHookHandler, RouteOptions } from 'fastify'
import type { Era } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { InvalidRoute } from '../options/errors.js'
import { idOf } from '../protocol/messages.js'
import { admit } from './admit.js'
import { refuseBody } from './body.js'
import { constrainByEra, countConstraints } from './constraint.js'
import { type Settings, trimSlash } from './options.js'
import { refuse } from './refuse.js'
import { shareRouteOptions } from './route-options.js'
import { deferValidation } from './validation.js'
import { NO_ROUTE } from './verdict.js'

/** Fits the legs' routes to the endpoint, and routes the methods that they leave out. */
export class Routes {
  /** Methods that some leg serves. */
  readonly #routed = new Set<string>()
  /** Methods of which the handshake leg takes every request that reaches its context. */
  readonly #covered = new Set<string>()
  /** Thrown later: Fastify does not catch what a callback-style plugin throws. */
  #mistake: string | undefined
  readonly #admit: onRequestHookHandler
  readonly #constrain: ReturnType<typeof constrainByEra>
  readonly #sharedConstraints: number

  constructor (endpoint: FastifyInstance, settings: Settings) {
    shareRouteOptions(endpoint, settings.routeOptions)
    this.#admit = admit(settings, this.#routed)
    this.#constrain = constrainByEra(endpoint, settings.versions.modern)
    this.#sharedConstraints = countConstraints(settings.routeOptions)
  }

  watch (context: FastifyInstance, era: Era): void {
    context.addHook('onRoute', (route) => {
      if (route.handler !== noRoute) this.#takeLegRoute(route, era, context.prefix)
      route.onRequest = [route.onRequest as onRequestHookHandler[], this.#admit].flat()
      deferValidation(route)
      refuseBodiesFirst(route)
    })
  }

  check (): void {
    if (this.#mistake !== undefined) throw new InvalidRoute(this.#mistake)
  }

  /** So that no request gets Fastify's 404. OPTIONS is left to the app's CORS plugin. */
  routeTheRest (handshake: FastifyInstance): void {
    const method = handshake.supportedMethods.filter((name) => name !== 'OPTIONS' && !this.#covered.has(name))
    handshake.route({ method, url: '/', schema: { hide: true } as RouteOptions['schema'], handler: noRoute })
  }

  #takeLegRoute (route: RouteOptions, era: Era, prefix: string): void {
    const methods = [route.method].flat()
    if (trimSlash(route.url) !== trimSlash(prefix)) {
      this.#mistake ??= `the ${era} leg has a route at ${route.url}. A leg's routes go at "/"; register others on the app.`
    }
    if (era === 'modern' && methods.some((method) => method !== 'POST')) {
      this.#mistake ??= `the modern leg has a route for ${methods.join(', ')}. That era has only POST; move the rest to the handshake leg.`
    }
    if (methods.includes('POST')) this.#constrain(route, era)
    for (const method of methods) {
      this.#routed.add(method)
      if (countConstraints(route) === this.#sharedConstraints) this.#covered.add(method)
    }
  }
}

const noRoute: RouteOptions['handler'] = (request, reply) => {
  refuse(reply, refusal('no-route', NO_ROUTE, idOf(request.body)))
}

/** A refusal of the body is the endpoint's to answer, also where the route or its leg has an error handler. */
function refuseBodiesFirst (route: RouteOptions): void {
  const own = route.errorHandler
  route.errorHandler = function (error, request, reply) {
    if (refuseBody(error, request, reply)) return
    return own === undefined ? Promise.reject(error) : own.call(this, error, request, reply)
  }
}
