import { InMemoryServerEventBus, type ServerEvent } from '@modelcontextprotocol/server'
import type { FastifyInstance, RouteHandlerMethod } from 'fastify'
import type { SdkFactory, SdkServerOptions } from '../../types/sdk.js'
import { type Backend, InFlight } from '../answer/in-flight.js'
import { conclude } from '../answer/sink.js'
import { InvalidOption } from '../options/errors.js'
import type { Member } from './cluster.js'
import { toExchange } from './exchange.js'
import { type Serve, serveWithoutSessions, serveWithSessions } from './handshake.js'
import { ModernLeg } from './modern.js'
import { Sessions } from './sessions.js'

/** What one `sdkServer` runs for one endpoint. */
export class Runtime implements Backend {
  readonly #bus = new InMemoryServerEventBus()
  readonly #inFlight: InFlight
  readonly #member: Member | undefined
  #modern: ModernLeg | undefined
  #sessions: Sessions | undefined

  constructor (leg: FastifyInstance, private readonly factory: SdkFactory, private readonly options: SdkServerOptions) {
    this.#inFlight = new InFlight(leg, options.shutdownGrace, this)
    this.#member = options.cluster?.join(leg.prefix, leg.log, (event) => this.#bus.publish(event))
    leg.addHook('onReady', async () => this.#member?.start())
  }

  routeModern (leg: FastifyInstance): void {
    const modern = this.#modern = new ModernLeg(this.factory, this.#bus, leg.log)
    leg.post('/', this.#handlerFor((exchange, answer) => modern.serve(exchange, answer)))
  }

  routeHandshake (leg: FastifyInstance, revisions: readonly string[]): void {
    const { sessions: options = {}, authInfo } = this.options
    const blueprint = { factory: this.factory, revisions, log: leg.log }
    if (options === false) {
      leg.post('/', this.#handlerFor(serveWithoutSessions(blueprint)))
      return
    }
    // No field of AuthInfo names a user: one client id serves many, and tokens rotate.
    if (authInfo !== undefined && options.owner === undefined) {
      throw new InvalidOption('with "authInfo", set "sessions.owner" to a function that returns the user\'s id, or set "sessions" to false.')
    }
    const sessions = this.#sessions = new Sessions(blueprint, options, this.#inFlight, this.#member)
    this.#bus.subscribe((event) => sessions.notify(event))
    const handler = this.#handlerFor(serveWithSessions(sessions, options, this.#member !== undefined))
    leg.post('/', handler).get('/', handler).delete('/', handler)
  }

  publish (event: ServerEvent): void {
    this.#bus.publish(event)
    this.#member?.publish(event)
  }

  isBusy (): boolean {
    return this.#sessions?.list().some(({ isCalling }) => isCalling) === true
  }

  async stop (): Promise<void> {
    await this.#member?.leave()
    this.#sessions?.close()
    await this.#modern?.close()
  }

  #handlerFor (serve: Serve): RouteHandlerMethod {
    return (request, reply) => {
      if (!this.#inFlight.admits(reply)) return
      const answer = this.#inFlight.open(reply)
      const work = async (): Promise<void> => serve(toExchange(request, await this.options.authInfo?.(request)), answer)
      conclude(answer, request.log, work())
    }
  }
}
