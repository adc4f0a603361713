// Runs a route's request in this process, and lets only that request see the tool's context.
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http'
import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from 'fastify'
import type { TypedContext } from '../../types/handler.js'
import type { HandlerContext } from '../backends/typed/context.js'
import type { JsonObject } from '../protocol/json.js'
import { followSession, shareSession, type WithSession } from './cookies.js'
import {
  LocalRequest, LocalResponse, type RequestData, type ResponseReader
} from './local-http.js'
import { CallRefused, misrouted, overLimit } from './refusal.js'

export interface RouteRequest extends RequestData {
  route: RouteOptions
  /** Members of `request.params` and `request.query` that the text of a URL cannot express. */
  exact: Record<'params' | 'query', JsonObject>
}

export interface RouteResponse {
  status: number
  headers: OutgoingHttpHeaders
  body: Buffer
  /** Whether the response came while the user was being asked, as `handlerTimeout` makes it. */
  isUnconfirmed: boolean
}

/** No bytes from a socket can put a symbol on a raw request. */
const kCall = Symbol('fastify-mcp-era.routeCall')
const NO_BYTES = Buffer.alloc(0)

function callOf (raw: object): RouteCall | undefined {
  return (raw as { [kCall]?: RouteCall })[kCall]
}

/** Gives the app `request.mcpCall`, and the hook that completes a call's request. */
export function receiveCalls (app: FastifyInstance): void {
  if (app.hasRequestDecorator('mcpCall')) return
  app.decorateRequest('mcpCall', {
    getter (this: FastifyRequest) {
      return callOf(this.raw)?.context ?? null
    }
  })
  app.addHook('onRequest', (request, _reply, done) => {
    const call = callOf(request.raw)
    if (call === undefined || call.admit(request)) done()
  })
}

/** Gives a call a step before all hooks of a marked route, and one after them. */
export function watchRoute (instance: FastifyInstance, route: RouteOptions): void {
  const { handler, childLoggerFactory = instance.childLoggerFactory } = route
  // A route's logger factory is the only code of its own that runs before its hooks.
  route.childLoggerFactory = function (logger, bindings, options, raw) {
    const call = callOf(raw)
    if (call?.arrive(route) === true) bindings.mcpReqId = call.context.request.id
    return childLoggerFactory.call(this, logger, bindings, options, raw)
  }
  // A `preHandler` would not do, since a later plugin can add a guard behind it.
  route.handler = function (request, reply) {
    const confirmation = callOf(request.raw)?.confirm(reply)
    if (confirmation === undefined) return handler.call(this, request, reply)
    return confirmation.then((mayRun) => {
      const result = mayRun ? handler.call(this, request, reply) : undefined
      // A handler that is not async may send later. Awaiting the reply waits for that.
      return result === undefined ? reply : result
    })
  }
  // Traces and `printRoutes` show this name.
  Object.defineProperty(route.handler, 'name', { value: handler.name })
}

/** One request to a route, up to the last byte of its response. */
export class RouteCall implements ResponseReader {
  readonly #raw: LocalRequest
  readonly #response: LocalResponse
  #hasArrived = false
  #admitted: WithSession | undefined
  #isAsking = false
  /** One buffer that doubles, since an object for each chunk can weigh far more than its bytes. */
  #body = NO_BYTES
  #size = 0
  #resolve!: (response: RouteResponse) => void
  #reject!: (error: unknown) => void

  constructor (
    private readonly request: RouteRequest,
    readonly context: TypedContext,
    private readonly maxBytes: number,
    /** Gives the text of a refusal, or `undefined` if the user lets the handler run. */
    private readonly ask: (() => Promise<string | undefined>) | undefined
  ) {
    this.#raw = Object.assign(new LocalRequest(request), { [kCall]: this })
    this.#response = new LocalResponse(this.#raw, this)
  }

  async run (app: FastifyInstance): Promise<RouteResponse> {
    const { call } = this.context as HandlerContext
    const cancelled = (): Error => new CallRefused('The call was cancelled.')
    if (call.abortReason !== undefined) throw cancelled()
    // Unlike `signal`, this costs nothing for a call that is not cancelled.
    call.onAbort(() => this.#response.destroy(cancelled()))
    try {
      return await new Promise((resolve, reject) => {
        this.#resolve = resolve
        this.#reject = reject
        app.routing(this.#raw as unknown as IncomingMessage, this.#response)
      })
    } finally {
      shareSession(this.#raw, this.context.request.raw)
      // After a question, the MCP request can be a later one than the route began with.
      if (this.#admitted?.session) shareSession(this.#admitted, this.context.request)
    }
  }

  get cookies (): string[] {
    return [this.#response.getHeader('set-cookie') ?? []].flat().map(String)
  }

  /** Whether `route` is the one that was called. */
  arrive (route: RouteOptions): boolean {
    return (this.#hasArrived = route === this.request.route)
  }

  isAtItsRoute (): boolean {
    if (this.#hasArrived) return true
    this.#reject(misrouted(this.request.route, 'the app sends this request elsewhere'))
    return false
  }

  /** Whether the request may go on, which it may not if the call has been cancelled. */
  admit (request: FastifyRequest): boolean {
    if (this.#response.destroyed) return false
    Object.assign(request.params as object, this.request.exact.params)
    Object.assign(request.query as object, this.request.exact.query)
    followSession(request, this.context)
    this.#admitted = request
    return true
  }

  /** Whether the handler may run, or `undefined` if nobody needs asking. */
  confirm (reply: FastifyReply): Promise<boolean> | undefined {
    if (this.ask === undefined) return undefined
    this.#isAsking = true
    return this.ask().then((refusal) => {
      if (refusal !== undefined) throw new CallRefused(refusal)
      this.#isAsking = false
      return !reply.sent && !this.#response.destroyed
    }).catch((error: unknown) => {
      this.#reject(error)
      // The hooks that have run get to see a response, and so release what they hold.
      if (!reply.sent) reply.code(403).send()
      return false
    })
  }

  onData (chunk: Uint8Array, isLast: boolean): void {
    const start = this.#size
    this.#size += chunk.length
    if (this.#size > this.maxBytes) {
      // A route that has sent all it has still gets its `onResponse` hooks.
      if (isLast) this.#reject(overLimit(this.maxBytes))
      else this.#response.destroy(overLimit(this.maxBytes))
      return
    }
    if (this.#size > this.#body.length) {
      const larger = Buffer.allocUnsafe(Math.min(this.#size + start, this.maxBytes))
      this.#body.copy(larger, 0, 0, start)
      this.#body = larger
    }
    this.#body.set(chunk, start)
  }

  onEnd (): void {
    if (!this.isAtItsRoute()) return
    const status = this.#response.statusCode
    // Fastify answers so by itself once the app is closing, even for a call that began before.
    if (status === 503 && this.#admitted === undefined) {
      return this.#reject(new CallRefused('Not run: the server is closing or busy. Call it again.'))
    }
    const headers = this.#response.getHeaders()
    const body = this.#body.subarray(0, this.#size)
    this.#resolve({ status, headers, body, isUnconfirmed: this.#isAsking })
  }

  onDestroy (error = new Error('The route closed its response before the end.')): void {
    this.#reject(error)
  }
}
