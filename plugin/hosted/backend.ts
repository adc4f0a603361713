import type { FastifyInstance, FastifyRequest } from 'fastify'
import { Lru } from 'toad-cache'
import type { Era } from '../../types/classify.js'
import type { ForEachOwner, HostedServerOptions } from '../../types/hosted.js'
import type { Backend, Connection, OpenContext, Scope } from '../call/backend.js'
import { type Caller, holdsRights, identifyIfNamed, nobodyOn, rightsOf } from '../call/caller.js'
import { NOBODY } from '../call/recipient.js'
import { ToolHeaders } from '../call/tool-headers.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import type { ModernSide } from '../eras/modern-side.js'
import { SessionOnModern } from '../eras/session-on-modern.js'
import { scopeOfStateful, Translator } from '../eras/translator.js'
import { digest } from '../protocol/digest.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../protocol/json.js'
import { HANDSHAKE_REVISIONS } from '../protocol/revisions.js'
import { findEra } from './find-era.js'
import { HandshakeUpstream } from './handshake.js'
import { ModernUpstream } from './modern.js'
import { type Connector, Upstream } from './upstream.js'
import type { Connect, Wire } from './wire.js'

/** How long the server that was started to find the era waits for a caller who can use it. */
const SPARE_MS = 10_000
const MAX_REMEMBERED = 10_000
/** The most that a timer takes. A link has the `timeout` option, and names the cause. */
const NO_LIMIT_MS = 2 ** 31 - 1

/** What differs between a program and a remote. */
export interface Kind<Target> {
  /** Throws an `InvalidOption` unless the value is a target. */
  check (target: unknown): Target
  /** Tells it from other servers on one Redis. It holds no credential. */
  nameOf (target: Target): string
  connect: Connect<Target>
}

/** `key` is the digest of the target. */
interface Found<Target> { target: Target, key: string }

/** Answers calls with a server that runs outside this process, whichever era that speaks. */
export class HostedBackend<Target extends object> implements Backend {
  readonly handshakeScope = 'session'
  lastEra: Era | undefined
  /** By the digest of a target. */
  readonly #eras = new Lru<Promise<Era>>(MAX_REMEMBERED)
  readonly #spares = new Map<Upstream, { key: string, era: Era }>()
  readonly #wires = new Set<Wire>()
  readonly #fixed: Found<Target> | undefined
  /** The function may be costly, or make new credentials each time, so a request asks it once. */
  readonly #found = new WeakMap<FastifyRequest, Promise<Found<Target>>>()
  #endpoints = 0

  constructor (
    private readonly kind: Kind<Target>,
    private readonly source: ForEachOwner<Target>,
    private readonly options: HostedServerOptions,
    private readonly modernSideFor: (caller: Caller) => ModernSide
  ) {
    this.#fixed = typeof source === 'function' ? undefined : this.#identify(source)
  }

  /** No process outlives the last endpoint. */
  attach (leg: FastifyInstance): void {
    this.#endpoints++
    leg.addHook('onClose', async () => {
      if (--this.#endpoints > 0) return
      for (const spare of this.#spares.keys()) spare.close()
      this.#spares.clear()
      await Promise.all(Array.from(this.#wires, (wire) => wire.close()))
    })
  }

  async nameFor (): Promise<string | undefined> {
    return this.#fixed && this.kind.nameOf(this.#fixed.target)
  }

  async modernScope (caller: Caller): Promise<Scope> {
    const { shared, sessions } = this.options
    const isPersonal = this.#fixed === undefined
    if (shared === undefined && isPersonal && caller.leg.hasOwners) return 'owner'
    if (shared !== undefined || await this.#eraFor(caller) === 'handshake') {
      // With no sessions there is nothing to fall back to, and no state that a client could expect.
      const isStateless = shared === undefined && sessions === false && !caller.leg.hasOwners
      return isStateless ? 'call' : scopeOfStateful(shared, caller)
    }
    return isPersonal ? 'call' : 'process'
  }

  /** The function needs a request, which a call that is relayed to the owner's home lacks. */
  variantFor (caller: Caller): string[] {
    return this.#fixed ? [] : rightsOf(caller).sort()
  }

  async open (context: OpenContext): Promise<Connection> {
    const { caller, scope } = context
    const isSession = caller.leg.era === 'handshake'
    const isOwnSession = scope === 'session' && !this.options.shared
    const isOnModern = isSession && (!isOwnSession || await this.#eraFor(caller) === 'modern')
    const connection: Connection = isOnModern
      ? new SessionOnModern(this.#sideForSession(caller), context)
      : await this.#connect(context)
    const headers = new ToolHeaders(false)
    // The upstream never sees a client's headers, so it cannot check them.
    if (!isSession) connection.admit = (_, sender) => headers.check(sender, {}, connection.handle)
    // The function may have put the rights of this caller's token into the target.
    return Object.assign(connection, { rights: this.#fixed ? undefined : rightsOf(caller) })
  }

  #sideForSession (first: Caller): ModernSide {
    const { leg, handle } = this.modernSideFor(first)
    // A call that another instance has relayed brings no request to give to the function.
    const request = this.#fixed ? undefined : first.request
    return {
      leg,
      handle (call) {
        call.isCounted = false
        call.caller = { ...call.caller, request: call.caller.request ?? request }
        return handle(call)
      }
    }
  }

  async #connect (context: OpenContext): Promise<Connection> {
    const { caller, scope } = context
    const era = await this.#eraFor(caller)
    const { target, key } = await this.#targetFor(caller)
    const spare = [...this.#spares].find(([, its]) => its.key === key && its.era === era)
    const upstream = spare?.[0] ?? this.#newUpstream(target, caller)
    this.#spares.delete(upstream)
    const account = (await identifyIfNamed(caller)).owner || String(caller.request?.ip)
    // One caller's roots must not become those of all.
    const roots = this.options.roots === true && (scope !== 'process' || era === 'modern')
    const rights = rightsOf(caller)
    // What a token with more rights is given must not serve the tokens with fewer.
    const renew = async (next: Caller): Promise<Connector | undefined> =>
      next.request && holdsRights(rights, rightsOf(next))
        ? this.#connectorTo((await this.#targetFor(next)).target)
        : undefined
    const forgetEra = (): void => this.#eras.delete(key)
    const serve = ({ session = NOBODY, onClose }: OpenContext): Upstream => {
      const end = (): void => {
        forgetEra()
        onClose?.()
      }
      upstream.serve({ scope, account, session, roots, end, renew })
      return upstream
    }

    const isPersonal = this.#fixed === undefined
    if (era === 'modern') return new ModernUpstream(serve(context), { roots, isPersonal })
    if (scope === 'session') {
      const { handshake } = caller.leg.versions
      return new HandshakeUpstream(serve(context), handshake, roots, forgetEra)
    }
    // The upstream's audience finds the call for each message, so the translator need not.
    const openServer = async (inner: OpenContext): Promise<Connection> =>
      new HandshakeUpstream(serve(inner), HANDSHAKE_REVISIONS, roots, forgetEra)
    return new Translator('call', () => {}, NO_LIMIT_MS).open(context, openServer)
      .catch((error: unknown) => this.#refuse(key, error))
  }

  async #eraFor (caller: Caller): Promise<Era> {
    const { target, key } = await this.#targetFor(caller)
    const era = this.#eras.get(key) ?? this.#findEra(key, target, caller)
    this.#eras.set(key, era)
    return era.catch((error: unknown) => this.#refuse(key, error))
  }

  async #findEra (key: string, target: Target, caller: Caller): Promise<Era> {
    const upstream = this.#newUpstream(target, caller)
    const { era, isUntouched } = await findEra(upstream.handle, nobodyOn(caller))
      .catch((error: unknown) => {
        upstream.close()
        throw error
      })
    const drop = (): void => {
      if (this.#spares.delete(upstream)) upstream.close()
    }
    this.#spares.set(upstream, { key, era })
    upstream.serve({ scope: 'call', account: '', session: NOBODY, roots: false, end: drop })
    if (isUntouched) setTimeout(drop, SPARE_MS).unref()
    else drop()
    return (this.lastEra = era)
  }

  #newUpstream (target: Target, caller: Caller): Upstream {
    return new Upstream(this.#connectorTo(target), this.options.timeout ?? 600_000, caller)
  }

  #connectorTo (target: Target): Connector {
    return async (user) => {
      const wire = await this.kind.connect(target, user)
      const close = (): Promise<void> => wire.close().then(() => { this.#wires.delete(wire) })
      this.#wires.add(wire)
      if (this.#endpoints === 0) await close()
      return { send: (message) => wire.send(message), close }
    }
  }

  async #targetFor (caller: Caller): Promise<Found<Target>> {
    if (this.#fixed !== undefined) return this.#fixed
    const request = caller.request as FastifyRequest
    const find = this.source as (request: FastifyRequest) => Target | Promise<Target>
    const found = this.#found.get(request) ??
      Promise.resolve(request).then(find).then((given) => this.#identify(given))
    this.#found.set(request, found)
    return found
  }

  #identify (given: unknown): Found<Target> {
    const target = this.kind.check(given)
    return { target, key: digest(JSON.stringify(target)) }
  }

  /** The server may have been replaced by one of the other era, so that is found again. */
  #refuse (key: string, error: unknown): never {
    this.#eras.delete(key)
    const fault = [error, objectOrEmpty(error).cause].find((it) => it instanceof JsonRpcError)
    throw fault === undefined ? error : new Refused(refusal('upstream-failed', fault.message))
  }
}
