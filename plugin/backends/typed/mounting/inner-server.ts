// A mounted server gets every call in the modern era, in the name of the outer server's caller.

import type { Versions } from '../../../../types/endpoint.js'
import type { Call } from '../../../call/call.js'
import { type Identity, type LegSettings, pathParamsOf } from '../../../call/caller.js'
import { refusalByStatus } from '../../../call/chain.js'
import { fromAppCode } from '../../../call/errors.js'
import { type Result, SerializedResult } from '../../../call/result.js'
import { modernCallLike, type ModernSide } from '../../../eras/modern-side.js'
import { outcomeOf } from '../../../http/answer.js'
import { digest } from '../../../protocol/digest.js'
import type { JsonObject } from '../../../protocol/json.js'
import { SESSION_HEADER } from '../../../protocol/messages.js'
import { nameOf } from '../../../server/identity.js'
import type { Mount } from '../../../server/mount.js'
import type { Inside } from '../../../server/server.js'
import { tasksByLeg } from '../../../tasks/tasks.js'

interface Endpoint extends ModernSide {
  /** Takes the place of `leg` for a caller who has a name although the endpoint gives none. */
  namedLeg: LegSettings
  hasSessions: boolean
}

/** A session with no owner is its own, so that a server which keeps state keeps it apart. */
export function ownerForSession (id: string): string {
  return `session ${digest(id)}`
}

/** Makes calls of a server that has no routes. */
export class InnerServer {
  readonly #endpoints = new WeakMap<Versions, Endpoint>()

  /** `name` tells it from the outer server's other ones in a cluster. */
  constructor (private readonly inside: Inside, private readonly name: string) {}

  /** It takes the owners, tenants and cluster of the outer server, unless it has its own. */
  attach (outer: Mount): void {
    const { leg, versions, options: { tenant, cluster, sessions }, path } = outer
    const { options: own, mounts, addMount } = this.inside
    const options = {
      ...own,
      tenant: own.tenant ?? tenant,
      cluster: own.cluster ?? cluster,
      sessions: { ...own.sessions, owner: (own.sessions || {}).owner ?? (sessions || {}).owner }
    }
    const mount = mounts.get(versions) ?? addMount(leg, versions, options, `${path}#${this.name}`)
    outer.inner.add(mount)
    const side = mount.modernSide
    const namedLeg = { ...side.leg, hasOwners: true }
    tasksByLeg.set(namedLeg, mount)
    this.#endpoints.set(versions, { ...side, namedLeg, hasSessions: sessions !== false })
  }

  /** A new call of the same caller, whom the server's own options may name in another way. */
  async callLike (outer: Call, method: string, params: JsonObject): Promise<Call> {
    const { request, caller } = outer
    const { leg, namedLeg, hasSessions } = this.#endpointOf(outer)
    const { tenant: findTenant, authInfo: findAuthInfo, sessions } = this.inside.options
    const findOwner = (sessions || {}).owner
    const isInSession = hasSessions && outer.era === 'handshake'
    const sessionId = isInSession && (outer.sessionId ?? caller.sent.headers[SESSION_HEADER])
    const isNamed = Boolean(sessionId) || caller.leg.hasOwners

    const tenant = findTenant ? await nameOf(request, findTenant, 'tenant') : caller.tenant
    const authInfo = findAuthInfo ? await findAuthInfo(request) : caller.sent.authInfo
    async function identify (): Promise<Identity> {
      const named = findOwner
        ? await nameOf(request, findOwner, 'sessions.owner')
        : (await caller.identify()).owner
      const owner = named === '' && sessionId ? ownerForSession(sessionId) : named
      return { owner, tenant, pathParams: pathParamsOf(request) }
    }
    const call = modernCallLike(outer, isNamed ? namedLeg : leg, method, params)
    call.caller = { ...call.caller, tenant, identify, sent: { ...call.caller.sent, authInfo } }
    return call
  }

  /** Throws the challenge for a scope that the server's own guards want. */
  async authorize (call: Call): Promise<void> {
    await this.inside.backend.authorize?.([call])
  }

  /** Serves what a client has asked for as a route would: with hooks, guards and middleware. */
  async serve (call: Call, outer = call): Promise<JsonObject> {
    const { chain, backend } = this.inside
    call.config = backend.configOf?.(call)
    chain.begin(call)
    outer.onAbort((reason) => call.abort(reason))
    let failure: 'refused' | 'error' = 'refused'
    try {
      await chain.preCall(call)
      await this.authorize(call)
      failure = 'error'
      const result = await this.run(call, outer)
      call.end(outcomeOf(result))
      return result
    } catch (error) {
      call.error ??= error
      outer.error ??= call.error
      const ofHook = failure === 'refused' ? refusalByStatus(error) : undefined
      const shown = ofHook ?? call.mask(fromAppCode(error))
      if (failure === 'refused') call.end(failure)
      else call.endWith(shown)
      throw shown
    }
  }

  /** Runs a call inside the server's middleware. Aborting `outer` stops it. */
  async run (call: Call, outer = call): Promise<JsonObject> {
    const { handle } = this.#endpointOf(call)
    if (call.abortReason !== undefined) throw call.abortReason
    const result = await call.unlessAborted<Result>(this.inside.chain.run(call, (inner) => {
      // With params of its own, it is not held against the headers that the client has sent.
      const run = inner.fork({ ...inner.params })
      // A run that waits for an answer outlives `call`.
      outer.onAbort((reason) => run.abort(reason))
      return handle(run)
    }))
    return result instanceof SerializedResult ? result.toJSON() : result
  }

  #endpointOf ({ caller }: Call): Endpoint {
    return this.#endpoints.get(caller.leg.versions) as Endpoint
  }
}
