// What a program on stdio and a remote on HTTP have in common: they take messages, and send some.

import type { FastifyBaseLogger } from 'fastify'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'

/** One process, or one session of a remote. */
export interface Wire {
  /** Rejects if the message was not delivered, or if the response to it can no longer come. */
  send (message: JsonObject): Promise<void>
  /** Resolves when nothing of it is left. It never rejects, and may be called twice. */
  close (): Promise<void>
}

export interface WireUser {
  readonly log: FastifyBaseLogger
  /** Whose it is. Where there is no room, a wire of the same account gives way first. */
  readonly account: string
  readonly isBusy: boolean
  /** `about` is the id of the request on whose own stream the message came, if it has one. */
  receive (message: JsonObject, about?: unknown): void
  /** The wire has ended by itself, and so have all its calls. */
  lost (fault: UpstreamFault): void
  /** Ends the session or the owner's server that has the wire, which closes it. */
  giveWay (): void
  /** Sends a ping, so that a forgotten session is replaced even if its client only listens. */
  ping (): void
}

export type Connect<Target> = (target: Target, user: WireUser) => Promise<Wire>

/** The upstream gave no answer. Clients read the message, so details belong in the log. */
export class UpstreamFault extends JsonRpcError {
  constructor (message: string) {
    super(INTERNAL_ERROR, message)
  }
}

/**
 * The upstream has forgotten this wire, and did not run the message, so it can go on a new one.
 * The wire is closed once its other requests have ended.
 */
export class Forgotten extends UpstreamFault {}

/** The program ended or broke while it had the request. */
export class Crashed extends UpstreamFault {}
