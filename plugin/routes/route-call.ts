// Runs a route's request in this process, and lets only that request see the tool's context.
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Readable } from 'node:stream'
import type {
  FastifyInstance, FastifyReply, FastifyRequest, InjectOptions, LightMyRequestResponse, RouteOptions
} from 'fastify'
import type { JsonObject } from '../protocol/json.js'
import type { HandlerContext } from '../typed/context.js'
import type { Headers } from './headers.js'

export interface RouteRequest {
  method: string
  url: string
  headers: Headers
  payload: string | undefined
  /** Members of `request.query` that the text of a URL cannot express. */
  exactQuery: JsonObject | undefined
}

export interface RouteResponse {
  status: number
  headers: LightMyRequestResponse['headers']
  body: Buffer
}

/** Why a call got no response from its route, in words for the model. */
export class CallRefused extends Error {}

/**
 * `inject` has no option for data of one's own, but light-my-request keeps the object of its
 * `simulate` option on the raw request. No bytes from a socket can put a symbol there.
 * If that field ever moves, every test of a call fails.
 */
const kCall = Symbol('fastify-mcp-era.routeCall')

interface Injected { _lightMyRequest?: { simulate: { [kCall]?: RouteCall } } }

function callOf (raw: object): RouteCall | undefined {
  return (raw as Injected)._lightMyRequest?.simulate[kCall]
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
      call.arrive(raw)
      bindings.mcpReqId = call.context.request.id
    }
    return createLogger.call(this, logger, bindings, options, raw)
  }
}

/** One request to a route, from `inject` to the last byte of its response. */
export class RouteCall {
  hasArrived = false
  #isOver = false
  #response: ServerResponse | undefined
  #reject!: (error: unknown) => void

  constructor (
    readonly route: RouteOptions,
    readonly context: HandlerContext,
    private readonly request: RouteRequest,
    private readonly maxBytes: number
  ) {}

  run (app: FastifyInstance): Promise<RouteResponse> {
    return new Promise((resolve, reject) => {
      const { call, request: { socket: { remoteAddress } } } = this.context
      if (call.isAborted) throw new CallRefused('The call was cancelled.')
      this.#reject = reject
      // Unlike `signal`, this costs nothing for a call that is not cancelled.
      call.onAbort = (reason) => this.#stop(new CallRefused(reason))

      const { method, url, headers, payload } = this.request
      const options = {
        method,
        url,
        headers,
        payload,
        remoteAddress,
        simulate: { [kCall]: this },
        // As a stream, the response can be cut off. `inject` would gather any amount of it.
        payloadAsStream: true,
        validate: false
      }
      app.inject(options as object as InjectOptions, (error, response) => {
        if (error) this.#stop(error)
        else this.#read(response as LightMyRequestResponse, resolve)
      })
    })
  }

  arrive (raw: IncomingMessage): void {
    this.hasArrived = true
    // A socket that has closed has no address, which `inject` would turn into 127.0.0.1.
    const { remoteAddress, encrypted } = this.context.request.socket as
      { remoteAddress?: string, encrypted?: boolean }
    Object.assign(raw.socket, { remoteAddress, encrypted })
  }

  /** Whether the request may go on. If not, it has been dropped. */
  admit (request: FastifyRequest, reply: FastifyReply): boolean {
    this.#response = reply.raw
    if (this.hasArrived && !this.#isOver) {
      Object.assign(request.query as object, this.request.exactQuery)
      return true
    }
    reply.hijack().raw.destroy()
    this.#stop(this.#misrouted())
    return false
  }

  #read (response: LightMyRequestResponse, resolve: (response: RouteResponse) => void): void {
    this.#response = response.raw.res
    const stream = response.stream().on('error', (error) => this.#stop(error))
    // A hook that was added before the plugin's own has answered.
    if (this.#isOver || !this.hasArrived) {
      response.raw.res.destroy()
      return this.#stop(this.#misrouted())
    }
    const chunks: Buffer[] = []
    let size = 0
    stream.on('data', (chunk: Buffer) => {
      size += chunk.length
      if (size <= this.maxBytes) return chunks.push(chunk)
      stream.destroy()
      this.#stop(new CallRefused(`The route has run, but its answer is over the limit of ${
        this.maxBytes} bytes.`))
    })
    stream.on('end', () => {
      this.#isOver = true
      const { statusCode: status, headers } = response
      resolve({ status, headers, body: Buffer.concat(chunks) })
    })
  }

  /** Ends the call at once. To the route, it looks as if its client had disconnected. */
  #stop (error: unknown): void {
    if (this.#isOver) return
    this.#isOver = true
    this.#reject(error)
    const response = this.#response
    if (response === undefined || response.destroyed) return
    // Fastify would wait forever for a destroyed response to close, and keep a late stream open.
    response.on('pipe', (source: Readable) => source.destroy()).destroy()
    // The `destroy` of an injected request does nothing once its body has been read.
    Object.assign(response.req, { aborted: true }).emit('close')
  }

  #misrouted (): CallRefused {
    return misrouted(this.route, 'the app sends this request elsewhere')
  }
}

export function misrouted ({ method, url }: RouteOptions, why: string): CallRefused {
  return new CallRefused(`Not run: the call would not reach ${String(method)} ${url}, as ${why}.`)
}
