import type { FastifyBaseLogger, FastifyRequest } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { CallInfo, CallOutcome, ClientInfo } from '../../types/server.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { type RpcRequest, targetOf } from '../protocol/messages.js'
import { CLIENT_INFO_KEY } from '../protocol/meta.js'
import { ASSUMED_REVISION } from '../protocol/revisions.js'
import type { CallWatch } from './call-watch.js'

/** A call as hooks see it. Most fields are getters, since a hook reads only a few. */
export class WatchedCall implements CallInfo {
  outcome: CallOutcome | undefined
  error: unknown
  elapsedTime = 0
  /** The JSON of the response, once that has gone to the client. */
  response: string | undefined
  readonly startedAt = performance.now()
  /** It leads to the request's headers, so a logger that is given the call must not find it. */
  readonly #watch: CallWatch

  constructor (readonly message: RpcRequest, watch: CallWatch, readonly config?: JsonObject) {
    this.#watch = watch
  }

  get request (): FastifyRequest {
    return this.#watch.caller.request
  }

  get log (): FastifyBaseLogger {
    return this.#watch.caller.log
  }

  get era (): Era {
    return this.#watch.leg.era
  }

  get revision (): string {
    return this.request.mcpVersion ?? ASSUMED_REVISION
  }

  get method (): string {
    return this.message.method
  }

  get params (): JsonObject {
    return this.message.params ?? {}
  }

  get name (): string | undefined {
    return targetOf(this.message)
  }

  get tenant (): string | undefined {
    return this.#watch.caller.tenant
  }

  get sessionId (): string | undefined {
    return this.#watch.sessionId
  }

  get client (): ClientInfo | undefined {
    const { params } = this
    if (this.era === 'modern') return asClient(objectOrEmpty(params._meta)[CLIENT_INFO_KEY])
    return asClient(this.method === 'initialize' ? params.clientInfo : this.#watch.sessionClient)
  }

  /** JSON skips getters. Arguments, results and the session id are left out, as logs keep them. */
  toJSON (): object {
    const { era, revision, method, name, client, tenant, outcome, elapsedTime } = this
    return { era, revision, method, name, client, tenant, outcome, elapsedTime }
  }
}

/** A client describes itself, so only a description in the right shape is passed on. */
export function asClient (value: unknown): ClientInfo | undefined {
  const { name, version } = objectOrEmpty(value)
  return typeof name === 'string' && typeof version === 'string' ? value as ClientInfo : undefined
}
