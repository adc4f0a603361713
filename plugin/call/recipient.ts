// The client, as the code that answers it sees it.

import { setImmediate as nextTurn } from 'node:timers/promises'
import { METHOD_NOT_FOUND } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'

/** What a client has told its session, and a modern client says in each request. */
export interface ClientSettings {
  readonly revision: string
  /** A handshake client with no session has declared none. */
  readonly capabilities: JsonObject | undefined
  readonly clientInfo: unknown
  readonly logLevel: unknown
}

export interface Notification { method: string, params?: JsonObject }

/** A request to the client: an elicitation, sampling, or its roots. */
export interface Question extends Notification {
  /** Its name among a modern result's `inputRequests`. Default: one that is made up. */
  key?: string
  /** How many milliseconds to wait for other questions that were put together with it. */
  gatherFor?: number
  /** Withdraws it. */
  signal?: AbortSignal
  /** The whole schema that an accepted answer must fit, for an instance that has no handler. */
  form?: object
  /** A `requestState` with which the handler could run again from its top. */
  replayState?: () => string
}

/** Takes what a server sends beside its results. */
export interface Recipient {
  /** Resolves once a slow reader has caught up. It rejects only for what JSON cannot hold. */
  notify (notification: Notification): Promise<void>
  /** Resolves to the client's result. It rejects with the client's error, or if none can come. */
  ask (question: Question): Promise<JsonObject>
  /** Closes the client's connection, where the client can resume it. */
  readonly pause?: (() => void) | undefined
}

export const NOBODY: Recipient = {
  // A loop that awaits nothing else must not keep the event loop to itself.
  notify: () => nextTurn(),
  async ask () {
    await nextTurn()
    throw new JsonRpcError(METHOD_NOT_FOUND, 'No client can be asked for this now.')
  }
}
