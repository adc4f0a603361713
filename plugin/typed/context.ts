import type { FastifyRequest } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { TypedContext } from '../../types/typed.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { isRequestId } from '../protocol/messages.js'
import { CAPABILITIES_KEY } from '../protocol/meta.js'
import { ASSUMED_REVISION } from '../protocol/revisions.js'
import type { Call } from '../session/call.js'

/** A call as its handler sees it. Its members are getters, so unused ones cost nothing. */
export class HandlerContext implements TypedContext {
  readonly params: JsonObject

  constructor (readonly call: Call) {
    this.params = objectOrEmpty(call.message.params)
  }

  get request (): FastifyRequest {
    return this.call.caller.request as FastifyRequest
  }

  get era (): Era {
    return this.call.leg.era
  }

  get revision (): string {
    return this.request.mcpVersion ?? ASSUMED_REVISION
  }

  get clientCapabilities (): JsonObject | undefined {
    if (this.era === 'handshake') return undefined
    return objectOrEmpty(objectOrEmpty(this.params._meta)[CAPABILITIES_KEY])
  }

  get inputResponses (): JsonObject | undefined {
    return this.params.inputResponses as JsonObject | undefined
  }

  get requestState (): string | undefined {
    return this.params.requestState as string | undefined
  }

  get signal (): AbortSignal {
    return this.call.signal
  }

  /**
   * It is a getter and not a method, so that a handler can destructure it.
   * https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/progress
   */
  get progress (): TypedContext['progress'] {
    return async (progress, total, message) => {
      const { progressToken } = objectOrEmpty(this.params._meta)
      if (!isRequestId(progressToken)) return
      await this.call.notify('notifications/progress', { progressToken, progress, total, message })
    }
  }
}
