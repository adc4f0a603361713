// Runs a route's request in this process, and lets only that request see the tool's context.
import type { IncomingMessage } from 'node:http'
import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from 'fastify'
import type { JsonObject } from '../protocol/json.js'
import type { HandlerContext } from '../backends/typed/context.js'
import { shareExpressSession, shareFastifySession } from './cookie-session.js'
import {
  LocalRequest, LocalResponse, type RequestData, type ResponseReader
} from './local-http.js'

export interface RouteRequest extends RequestData {
  /** Members of `request.query` that the text of a URL cannot express. */
  exactQuery: JsonObject | undefined
}

export interface RouteResponse {
  status: number
  type: unknown
  encoding: unknown
  location: unknown
  body: Buffer
}

/** Why a call got no response from its route, in words for the model. */
export class CallRefused extends Error {}

/** No bytes from a socket can put a symbol on a raw request. */
const kCall = Symbol('fastify-mcp-era.routeCall')

function callOf (raw: object): RouteCall | undefined {
  return (raw as { [kCall]?: RouteCall })[kCall]
}

/** Gives the app `request.mcpCall`, and the hook that stops a call at any route but its own. */
export function receiveCalls (app: FastifyInstance): void {
  if (app.hasRequestDecorator('mcpCall')) return
  app.decorateRequest('mcpCall', {
    getter (this: FastifyRequest) {
      const call = callOf(this.raw)
      return call?.hasArrived === true ? call.context : null
    }
  })
  app.addHook('onRequest', (request, reply, done) => {
    const call = callOf(request.raw)
    if (call === undefined || call.admit(request, reply)) done()
  })
}

/** A route's logger factory is the only code of its own that runs before all of its hooks. */
export function watchArrivals (instance: FastifyInstance, route: RouteOptions): void {
  const createLogger = route.childLoggerFactory ?? instance.childLoggerFactory
  route.childLoggerFactory = function (logger, bindings, options, raw) {
    const call = callOf(raw)
    if (call?.route === route) {
      call.hasArrived = true
      bindings.mcpReqId = call.context.request.id
    }
    return createLogger.call(this, logger, bindings, options, raw)
  }
}

/** One request to a route, up to the last byte of its response. */
export class RouteCall implements ResponseReader {
  hasArrived = false
  #isAdmitted = false
  readonly #raw: LocalRequest
  readonly #response: LocalResponse
  readonly #chunks: Uint8Array[] = []
  #size = 0
  #resolve!: (response: RouteResponse) => void
  #reject!: (error: unknown) => void

  constructor (
    readonly route: RouteOptions,
    readonly context: HandlerContext,
    private readonly request: RouteRequest,
    private readonly maxBytes: number
  ) {
    this.#raw = Object.assign(new LocalRequest(request, context.request.socket), { [kCall]: this })
    this.#response = new LocalResponse(this.#raw, this)
  }

  run (app: FastifyInstance): Promise<RouteResponse> {
    return new Promise((resolve, reject) => {
      const { call } = this.context
      if (call.isAborted) throw new CallRefused('The call was cancelled.')
      this.#resolve = resolve
      this.#reject = reject
      // Unlike `signal`, this costs nothing for a call that is not cancelled.
      call.onAbort = (reason) => this.#response.destroy(new CallRefused(reason))
      app.routing(this.#raw as unknown as IncomingMessage, this.#response)
    })
  }

  /** Whether the request may go on. If not, it has been dropped. */
  admit (request: FastifyRequest, reply: FastifyReply): boolean {
    if (this.hasArrived && !this.#response.destroyed) {
      Object.assign(request.query as object, this.request.exactQuery)
      shareFastifySession(request, this.context.request)
      return (this.#isAdmitted = true)
    }
    reply.hijack().raw.destroy(this.#misrouted())
    return false
  }

  onData (chunk: Uint8Array, isLast: boolean): void {
    this.#size += chunk.length
    if (this.#size <= this.maxBytes) {
      this.#chunks.push(chunk)
      return
    }
    // A route that has sent all it has still gets its `onResponse` hooks.
    if (isLast) this.#reject(overLimit(this.maxBytes))
    else this.#response.destroy(overLimit(this.maxBytes))
  }

  onEnd (): void {
    shareExpressSession(this.#raw, this.context.request.raw)
    // A hook that was added before the plugin's own has answered for another route.
    if (!this.hasArrived) return this.#reject(this.#misrouted())
    const response = this.#response
    // Fastify answers so by itself once the app is closing, even for a call that began before.
    if (response.statusCode === 503 && !this.#isAdmitted) {
      return this.#reject(new CallRefused('Not run: the server is closing or busy. Call it again.'))
    }
    this.#resolve({
      status: response.statusCode,
      type: response.getHeader('content-type'),
      encoding: response.getHeader('content-encoding'),
      location: response.getHeader('location'),
      body: Buffer.concat(this.#chunks)
    })
  }

  onDestroy (error = new Error('The route closed its response before the end.')): void {
    shareExpressSession(this.#raw, this.context.request.raw)
    this.#reject(error)
  }

  #misrouted (): CallRefused {
    return misrouted(this.route, 'the app sends this request elsewhere')
  }
}

export function overLimit (maxBytes: number): CallRefused {
  const problem = `The route has run, but its answer is over the limit of ${maxBytes} bytes.`
  return new CallRefused(problem)
}

export function misrouted ({ method, url }: RouteOptions, why: string): CallRefused {
  return new CallRefused(`Not run: the call would not reach ${String(method)} ${url}, as ${why}.`)
}
