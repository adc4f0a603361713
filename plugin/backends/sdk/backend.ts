import type { FastifyInstance } from 'fastify'
import type { SdkFactory, SdkServerOptions } from '../../../types/sdk.js'
import type { Backend, Connection, OpenContext, Scope } from '../../call/backend.js'
import { type Caller, revisionOf } from '../../call/caller.js'
import { handshakeEraOnly } from '../../endpoint/gates.js'
import { Refused } from '../../endpoint/refuse.js'
import { Translator } from '../../eras/translator.js'
import { HANDSHAKE_REVISIONS } from '../../protocol/revisions.js'
import { Builder, loadV2, type Made } from './build.js'
import { CheckedConnection } from './checked-connection.js'
import { HandshakeConnection } from './handshake.js'
import { ToolHeaders } from './tool-headers.js'

const NOT_OFFERED = ' This server speaks only the handshake era and may keep state between ' +
  'calls, but its callers have no names. Set its "shared" option to serve modern clients.'

/** Answers calls with the servers that a factory makes. */
export class SdkBackend implements Backend {
  readonly handshakeScope = 'session'
  readonly tasks = { isUsed: false }
  readonly #builder: Builder
  readonly #headersOfCallers = new ToolHeaders(true)
  /** A server that was made to see which era it speaks. Its caller's own request can use it. */
  readonly #spare = new WeakMap<Caller, Made>()
  #firstBuild: Promise<unknown> | undefined

  constructor (factory: SdkFactory, private readonly shared: SdkServerOptions['shared']) {
    this.#builder = new Builder(factory)
  }

  attach (leg: FastifyInstance): void {
    leg.addHook('onReady', async () => { await loadV2() })
  }

  /** A modern call names no session, so a server that keeps state needs to know whose it is. */
  modernScope (caller: Caller): Scope | Promise<Scope> {
    const { shared } = this
    if (shared === 'owner') return shared
    if (shared !== undefined) return shared ? 'process' : 'call'
    const { knowsModernEra } = this.#builder
    if (knowsModernEra === undefined) return this.#findEra(caller)
    if (knowsModernEra) return 'call'
    if (caller.leg.hasOwners) return 'owner'
    const { handshake } = caller.leg.versions
    throw new Refused(handshakeEraOnly(revisionOf(caller), handshake, NOT_OFFERED))
  }

  async open (context: OpenContext): Promise<Connection> {
    const { caller, scope, call } = context
    const { built, origin } = this.#spare.get(caller) ?? await this.#builder.build(caller, scope)
    this.#spare.delete(caller)
    const checked = (connection: Connection, headers?: ToolHeaders): Connection =>
      new CheckedConnection(connection, origin, this.tasks, headers)
    const { era, versions } = caller.leg
    if (era === 'handshake') {
      return checked(await HandshakeConnection.open(built, versions.handshake, context))
    }

    const isOneRequest = scope === 'call' && call?.method !== 'subscriptions/listen'
    // The SDK's own handler would hold the client's headers against a middleware's params.
    const isAsSent = call?.params === call?.original.params
    if (built.openForCall && isOneRequest && isAsSent) return checked(built.openForCall())
    const headers = scope === 'call' ? this.#headersOfCallers : new ToolHeaders(false)
    if (built.openForMany) return checked(await built.openForMany(context, headers.forget), headers)

    const translator = new Translator(scope, headers.forget)
    await translator.open(context, (inner) =>
      HandshakeConnection.open(built, HANDSHAKE_REVISIONS, inner))
    if (scope !== 'call') showEachCallItsClient(built.server, translator)
    return checked(translator, headers)
  }

  nameFor (caller?: Caller): Promise<string | undefined> {
    return this.#builder.nameFor(caller)
  }

  async #findEra (caller: Caller): Promise<Scope> {
    if (this.#firstBuild === undefined) {
      const building = this.#builder.build(caller, 'owner')
      this.#firstBuild = building.catch(() => { this.#firstBuild = undefined })
      this.#spare.set(caller, await building)
    } else {
      await this.#firstBuild
    }
    return this.modernScope(caller)
  }
}

/**
 * Every SDK keeps the one client that it expects in these private fields, and has no public way to
 * change them. A server without them sees a client that can do all, and its requests are checked.
 */
function showEachCallItsClient (server: object, translator: Translator): void {
  const fields = { _clientCapabilities: 'capabilities', _clientVersion: 'clientInfo' } as const
  for (const [field, part] of Object.entries(fields)) {
    if (!Object.hasOwn(server, field)) continue
    Object.defineProperty(server, field, { get: () => translator.currentClient[part] })
  }
}
